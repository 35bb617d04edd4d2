package claim

import (
	"encoding/binary"
	"errors"
	"fmt"
	"testing"

	"mirrord/internal/kafka"
	"mirrord/mirror/internal/offsetmap"
	"mirrord/spool/batch"
)

var (
	earlierProducer = kafka.Producer{ID: 7, Epoch: 1}
	currentProducer = kafka.Producer{ID: 7, Epoch: 2}
	laterProducer   = kafka.Producer{ID: 7, Epoch: 3}
	foreignProducer = kafka.Producer{ID: 99}
)

// oldLeader is the leader epoch that the claims know.
const oldLeader = 3

// logged is a batch in the target's log.
type logged struct {
	by             kafka.Producer
	at, seq, count int64
	marker         bool
	byNewLeader    bool
}

// header builds all of the batch that the protocol reads.
func (l logged) header() batch.Batch {
	b := make(batch.Batch, batch.HeaderSize)
	b.Stamp(l.by.ID, l.by.Epoch, WireSequence(l.seq))

	leaderEpoch := uint32(oldLeader)
	if l.byNewLeader {
		leaderEpoch++
	}
	if l.marker {
		b[22] = 0x30 // transactional and control
	}

	binary.BigEndian.PutUint64(b, uint64(l.at))
	binary.BigEndian.PutUint32(b[12:], leaderEpoch)
	binary.BigEndian.PutUint32(b[23:], uint32(l.count-1))
	binary.BigEndian.PutUint32(b[57:], uint32(l.count))
	return b
}

func epochOf(c Claim) *Epoch {
	c.Started = true
	e := &Epoch{Claim: c, Claimed: true}
	e.Plan.Origin.Offset = c.From
	e.Anchors.Origin.Offset = c.Base
	if c.Prior != nil {
		e.Late.Origin = c.Prior.Late
	}
	return e
}

// twoClaims is a lane whose first claim put the source's 91 to 99 at the target's 0 to 8.
// The second wrote its marker at 9, and put 100 to 104 at 10 to 14.
func twoClaims() *History {
	first := epochOf(Claim{ID: ID{Producer: earlierProducer}, From: 91, Settled: 9, Checked: 9, Position: Position{Next: 100}})
	second := epochOf(Claim{
		ID:          ID{Producer: currentProducer},
		Prior:       &Prior{ID: first.ID, Settled: 9, Next: 100, Late: offsetmap.Step{Seq: 9, Offset: 9}},
		From:        100,
		Base:        10,
		Settled:     5,
		Checked:     15,
		LeaderEpoch: new(int32(oldLeader)),
		Position:    Position{Next: 105},
	})
	return &History{Epochs: []*Epoch{first, second}}
}

// The log of twoClaims.
var (
	firstsBatch   = logged{by: earlierProducer, at: 0, count: 9}
	secondsMarker = logged{by: currentProducer, at: 9, count: 1, marker: true}
	secondsBatch  = logged{by: currentProducer, at: 10, count: 5}
)

func intactLogAnd(more ...logged) []logged {
	return append([]logged{firstsBatch, secondsMarker, secondsBatch}, more...)
}

// reconcileLog runs a reconciler, and counts its reads.
func reconcileLog(evidence Evidence, log []logged) (found *Reconciled, reads int, err error) {
	r := NewReconciler(evidence)
	for read, more := r.Next(); more; read, more = r.Next() {
		reads++
		for _, l := range log {
			if l.at >= read.To || l.at+l.count <= read.From {
				continue
			}
			if err := r.Visit(l.header()); err != nil {
				return nil, reads, err
			}
		}
	}
	return r.Result(), reads, nil
}

// summary names the findings that are not zero.
func summary(found *Reconciled) string {
	text := fmt.Sprint("settled ", found.Settled)
	if found.Foreign > 0 {
		text += fmt.Sprint(", foreign ", found.Foreign)
	}
	if found.Strays > 0 {
		text += fmt.Sprint(", strays ", found.Strays)
	}
	if found.Doubtful > 0 {
		text += fmt.Sprint(", doubtful ", found.Doubtful)
	}
	if found.Resend != nil {
		text += fmt.Sprint(", resend from ", *found.Resend)
	}
	if found.Cut != nil {
		text += fmt.Sprint(", cut at ", *found.Cut)
	}
	if found.Missing != nil {
		text += fmt.Sprint(", missing from ", found.Missing.Next)
	}
	return text
}

func sentNothing(c *Claim) {
	c.Settled = 0
	c.Checked = 10
	c.Position.Next = 100
}

func sawThreeForeignRecords(c *Claim) {
	c.Checked = 18
	c.Foreign = true
	c.ForeignEnd = 18
}

func TestReconcilingWhatFollowsAnIntactLog(t *testing.T) {
	for name, c := range map[string]struct {
		change       func(*Claim)
		tail         []logged
		end, sentEnd int64
		want         string
		orderly      bool
	}{
		"a lost request": {end: 15, sentEnd: 8, want: "settled 5", orderly: true},
		"a lost reply": {
			tail: []logged{{by: currentProducer, at: 15, seq: 5, count: 3}},
			end:  18, sentEnd: 8, want: "settled 8", orderly: true,
		},
		"a successor's marker": {
			tail: []logged{{by: laterProducer, at: 15, count: 1, marker: true}},
			end:  16, sentEnd: Unlimited, want: "settled 5", orderly: true,
		},
		"a hole that a later sequence explains": {
			tail: []logged{{by: currentProducer, at: 18, seq: 8, count: 2}},
			end:  20, sentEnd: 10, want: "settled 10", orderly: true,
		},
		"a hole at the end":           {end: 18, sentEnd: 8, want: "settled 8", orderly: true},
		"a hole larger than was sent": {end: 20, sentEnd: 8, want: "settled 5, doubtful 3"},
		"a hole beside a foreign writer": {
			change: func(c *Claim) { c.Foreign = true },
			end:    18, sentEnd: 8, want: "settled 5, doubtful 3",
		},
		"a hole after a closed claim": {
			change: func(c *Claim) { c.Closed = true },
			end:    18, sentEnd: Unlimited, want: "settled 5", orderly: true,
		},
		"foreign records before ours": {
			tail: []logged{{by: foreignProducer, at: 15, count: 2}, {by: currentProducer, at: 17, seq: 5, count: 3}},
			end:  20, sentEnd: 8, want: "settled 8, foreign 2", orderly: true,
		},
		"a batch out of turn": {
			tail: []logged{{by: currentProducer, at: 15, seq: 8, count: 2}},
			end:  17, sentEnd: 10, want: "settled 5, strays 2, resend from 105",
		},
		"a repeat of the latest batch": {
			tail: []logged{{by: currentProducer, at: 15, count: 5}},
			end:  20, sentEnd: 5, want: "settled 5, strays 5",
		},
		"a repeat of an older batch": {
			tail: []logged{{by: currentProducer, at: 15, seq: 1, count: 2}},
			end:  17, sentEnd: 5, want: "settled 5, strays 2, resend from 101",
		},
		"an earlier claim's batch": {
			tail: []logged{{by: earlierProducer, at: 15, seq: 4, count: 2}},
			end:  17, sentEnd: 5, want: "settled 5, strays 2, resend from 95",
		},
	} {
		t.Run(name, func(t *testing.T) {
			history := twoClaims()
			if c.change != nil {
				c.change(&history.Current().Claim)
			}
			span := kafka.Span{End: c.end, LeaderEpoch: oldLeader}

			found, _, err := reconcileLog(Evidence{History: history, Span: span, SentEnd: c.sentEnd}, intactLogAnd(c.tail...))
			if err != nil {
				t.Fatal(err)
			}
			if got := summary(found); got != c.want || found.Orderly() != c.orderly || found.End != c.end {
				t.Errorf("got %q up to %d (orderly: %t), want %q", got, found.End, found.Orderly(), c.want)
			}
		})
	}
}

// The findings must not depend on leader epochs, which old brokers and restored logs lack.
func TestReconcilingALostTail(t *testing.T) {
	for name, c := range map[string]struct {
		change                 func(*Claim)
		log                    []logged
		lostFrom, end, sentEnd int64
		want                   string
	}{
		"of nothing": {log: intactLogAnd(), lostFrom: 15, end: 15, sentEnd: 5, want: "settled 5"},
		"of a marker": {
			change:   sentNothing,
			log:      []logged{firstsBatch},
			lostFrom: 9, end: 9, want: "settled 0, cut at 9",
		},
		"of a marker, where a record in doubt has landed": {
			change:   sentNothing,
			log:      []logged{firstsBatch, {by: currentProducer, at: 9, count: 1, byNewLeader: true}},
			lostFrom: 9, end: 10, sentEnd: 1, want: "settled 1, cut at 10",
		},
		"of a marker, where a longer batch has landed": {
			change:   sentNothing,
			log:      []logged{firstsBatch, {by: currentProducer, at: 9, count: 3, byNewLeader: true}},
			lostFrom: 9, end: 12, sentEnd: 3, want: "settled 3, cut at 12",
		},
		"of foreign records": {
			change:   sawThreeForeignRecords,
			log:      intactLogAnd(),
			lostFrom: 15, end: 15, sentEnd: 5, want: "settled 5, cut at 15",
		},
		"of foreign records, where a batch in doubt has landed": {
			change:   sawThreeForeignRecords,
			log:      intactLogAnd(logged{by: currentProducer, at: 15, seq: 5, count: 3, byNewLeader: true}),
			lostFrom: 15, end: 18, sentEnd: 8, want: "settled 8, cut at 18",
		},
		"of own and foreign records, where a longer batch of ours has landed": {
			change:   sawThreeForeignRecords,
			log:      []logged{firstsBatch, secondsMarker, {by: currentProducer, at: 10, count: 7, byNewLeader: true}},
			lostFrom: 10, end: 17, sentEnd: 7, want: "settled 7, cut at 17",
		},
		"of own records": {
			log:      []logged{firstsBatch, secondsMarker, {by: currentProducer, at: 10, count: 2}},
			lostFrom: 12, end: 12, sentEnd: 5, want: "settled 2, cut at 12, missing from 102",
		},
		"of own records, grown to the same length": {
			log: []logged{
				firstsBatch,
				secondsMarker,
				{by: currentProducer, at: 10, count: 2},
				{by: foreignProducer, at: 12, count: 3, byNewLeader: true},
			},
			lostFrom: 12, end: 15, sentEnd: 5, want: "settled 2, foreign 3, cut at 12, missing from 102",
		},
		"of an earlier claim's records": {
			log:      []logged{{by: earlierProducer, count: 6}},
			lostFrom: 6, end: 6, sentEnd: 5, want: "settled 0, cut at 6, missing from 97",
		},
		"of an earlier claim's records, where a batch in doubt has landed": {
			log:      []logged{{by: earlierProducer, count: 6}, {by: currentProducer, at: 6, seq: 5, count: 3, byNewLeader: true}},
			lostFrom: 6, end: 9, sentEnd: 8, want: "settled 0, strays 3, cut at 6, missing from 97",
		},
	} {
		for _, withEpochs := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s/leader epochs %t", name, withEpochs), func(t *testing.T) {
				history := twoClaims()
				if c.change != nil {
					c.change(&history.Current().Claim)
				}
				evidence := Evidence{
					History:  history,
					Span:     kafka.Span{End: c.end, LeaderEpoch: oldLeader + 1},
					EpochEnd: c.lostFrom,
					SentEnd:  c.sentEnd,
				}
				if !withEpochs {
					history.Current().LeaderEpoch = nil
					evidence.Span.LeaderEpoch = -1
					evidence.EpochEnd = -1
				}

				found, _, err := reconcileLog(evidence, c.log)
				if err != nil {
					t.Fatal(err)
				}
				if got := summary(found); got != c.want {
					t.Errorf("got %q, want %q", got, c.want)
				}
			})
		}
	}
}

// A restored log reuses its leader epochs, so only the acknowledgement gives it away.
func TestASuspectOffsetIsReadEvenUnderTheSameLeader(t *testing.T) {
	history := twoClaims()
	sawThreeForeignRecords(&history.Current().Claim)
	log := intactLogAnd(logged{by: currentProducer, at: 15, seq: 5, count: 3})
	evidence := Evidence{History: history, Span: kafka.Span{End: 18, LeaderEpoch: oldLeader}, SentEnd: 8}

	found, reads, err := reconcileLog(evidence, log)
	if err != nil || reads > 0 || summary(found) != "settled 5" {
		t.Errorf("with no suspicion: %+v after %d reads, %v", found, reads, err)
	}

	history.Current().Suspect = new(int64(15))
	found, _, err = reconcileLog(evidence, log)
	if err != nil || summary(found) != "settled 8, cut at 18" {
		t.Errorf("with a suspicion: %+v, %v", found, err)
	}
}

func TestABatchOfAnEpochWithoutAClaimIsAnError(t *testing.T) {
	evidence := Evidence{History: twoClaims(), Span: kafka.Span{End: 16, LeaderEpoch: oldLeader}, SentEnd: Unlimited}

	_, _, err := reconcileLog(evidence, intactLogAnd(logged{by: laterProducer, at: 15, count: 1}))
	if !errors.Is(err, ErrUnknownEpoch) {
		t.Errorf("got %v", err)
	}
}

func TestRecordsFoundBehindForeignOnesAreMappedWhereTheyLie(t *testing.T) {
	history := twoClaims()
	log := intactLogAnd(logged{by: foreignProducer, at: 15, count: 2}, logged{by: currentProducer, at: 17, seq: 5, count: 3})

	found, _, err := reconcileLog(Evidence{History: history, Span: kafka.Span{End: 20, LeaderEpoch: oldLeader}, SentEnd: 8}, log)
	if err != nil {
		t.Fatal(err)
	}

	m := history.Map(found.Tail)
	for source, want := range map[int64]int64{91: 0, 104: 14, 105: 17, 107: 19, 108: 20} {
		if got, ok := m.Translate(source); !ok || got.Offset != want {
			t.Errorf("offset %d gives %d (%t), want %d", source, got.Offset, ok, want)
		}
	}
}
