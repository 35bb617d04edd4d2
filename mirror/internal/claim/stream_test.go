package claim

import (
	"encoding/binary"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"mirrord/internal/kafka"
	"mirrord/mirror/internal/offsetmap"
)

var testNow = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)

// startedStream sends from the source's offset 100 to the target's offset 10.
func startedStream() *Stream {
	author := NewAuthor(Lane{}, Claim{ID: ID{Producer: currentProducer}, From: 100, Position: Position{Next: 100}})
	author.Start(10, &offsetmap.Table{})
	return NewStream(author)
}

// outgoing is a batch of records that were written at testNow.
func outgoing(runs ...Run) Outgoing {
	var count int64
	for _, run := range runs {
		count += run.Count
	}
	b := logged{count: count}.header()
	binary.BigEndian.PutUint64(b[35:], uint64(testNow.UnixMilli()))

	last := runs[len(runs)-1]
	return Outgoing{Batch: b, Runs: runs, Next: last.Offset + last.Count, LeaderEpoch: -1}
}

func sendRun(s *Stream, offset, count int64) Flight {
	flight, _ := s.Send(outgoing(Run{Offset: offset, Count: count}))
	return flight
}

// adoptNothing reconciles a stream with a log in which nothing more has landed.
func adoptNothing(s *Stream) bool {
	stored := epochOf(s.Claim)
	_, goesOn := s.Adopt(stored, &Reconciled{Tail: stored.Stored(), End: s.Checked}, testNow)
	return goesOn
}

func TestWhatEachClassOfAnswerMeans(t *testing.T) {
	cases := map[kafka.Class]struct {
		verdict Verdict
		closes  bool // nothing can have landed unseen
		spent   bool
	}{
		kafka.OK:               {verdict: Acknowledged, closes: true},
		kafka.Transient:        {verdict: Failed},
		kafka.NotAttempted:     {verdict: Failed, closes: true},
		kafka.StaleLeader:      {verdict: Failed},
		kafka.CoordinatorBusy:  {verdict: Failed},
		kafka.Rebalancing:      {verdict: Failed},
		kafka.FenceInterrupted: {verdict: Failed},
		kafka.BadSequence:      {verdict: Failed, closes: true},
		kafka.Fenced:           {verdict: Failed, closes: true, spent: true},
		kafka.Rejected:         {verdict: Split, closes: true},
		kafka.ServerError:      {verdict: Split},
		kafka.Denied:           {verdict: Failed, closes: true},
		kafka.Misconfigured:    {verdict: Failed},
	}
	for class, want := range cases {
		s := startedStream()
		verdict := s.Answer(sendRun(s, 100, 4), 10, class, testNow)
		if verdict != want.verdict {
			t.Errorf("class %d: the verdict is %d, want %d", class, verdict, want.verdict)
		}

		acknowledged := class == kafka.OK
		moved := s.Settled == 4 && s.Checked == 14 && s.Position.Next == 104
		stayed := s.Settled == 0 && s.Checked == 10 && s.Position.Next == 100
		if moved != acknowledged || stayed == acknowledged {
			t.Errorf("class %d: the claim is %+v", class, s.Claim)
		}
		if s.CanSend(testNow) != acknowledged || s.NeedsReconcile() == acknowledged {
			t.Errorf("class %d: can send: %t, needs reconciling: %t", class, s.CanSend(testNow), s.NeedsReconcile())
		}

		if goesOn := adoptNothing(s); goesOn == want.spent {
			t.Errorf("class %d: the epoch goes on: %t", class, goesOn)
		}
		s.Close(nil)
		if s.Closed != want.closes {
			t.Errorf("class %d: closed: %t", class, s.Closed)
		}
	}
}

func TestASuccessAtAnotherOffset(t *testing.T) {
	for name, c := range map[string]struct {
		foreign bool
		after   time.Duration
		offset  int64
		want    Verdict
		suspect bool
	}{
		"further on":                        {offset: 20, want: Misplaced},
		"among foreign records":             {foreign: true, offset: 20, want: Acknowledged},
		"among them, when we are forgotten": {foreign: true, after: ProducerMemory, offset: 20, want: Misplaced},
		"further back":                      {foreign: true, offset: 11, want: Misplaced, suspect: true},
		"at none":                           {offset: -1, want: Misplaced},
	} {
		s := startedStream()
		s.Foreign = c.foreign
		s.Answer(sendRun(s, 100, 4), 10, kafka.OK, testNow)

		verdict := s.Answer(sendRun(s, 104, 4), c.offset, kafka.OK, testNow.Add(c.after))
		if verdict != c.want || (s.Suspect != nil) != c.suspect {
			t.Errorf("%s: the verdict is %d, with the suspect %v", name, verdict, s.Suspect)
		}
	}
}

func TestAnswersBehindAFailureSettleNothing(t *testing.T) {
	s := startedStream()
	first := sendRun(s, 100, 4)
	second := sendRun(s, 104, 4)

	s.Answer(first, -1, kafka.NotAttempted, testNow)
	verdict := s.Answer(second, 10, kafka.OK, testNow)
	if verdict != Ignored || s.Settled != 0 || s.SentEnd() != 8 || s.InFlight() != 0 {
		t.Errorf("the verdict is %d, with %d of %d settled and %d in flight", verdict, s.Settled, s.SentEnd(), s.InFlight())
	}
}

func TestBatchesArePipelinedOnlyWhileTheBrokerRemembersUs(t *testing.T) {
	s := startedStream()
	first := sendRun(s, 100, 1)
	if s.CanSend(testNow) {
		t.Error("a batch may follow the epoch's first")
	}

	s.Answer(first, 10, kafka.OK, testNow)
	sendRun(s, 101, 1)
	if !s.CanSend(testNow) {
		t.Error("no batch may follow a recent one")
	}
	if s.CanSend(testNow.Add(ProducerMemory)) {
		t.Error("a batch may follow one that the broker can have forgotten")
	}
}

func TestASourceLeaderEpochThatBeganWithAMarkerIsStoredBeforeItsFirstRecord(t *testing.T) {
	s := startedStream()
	s.PassOver(101, 4)

	for i, want := range []Clearance{StoreClaimFirst, SendNow} {
		out := outgoing(Run{Offset: 101 + int64(i), Count: 1})
		out.LeaderEpoch = 4
		if _, clearance := s.Send(out); clearance != want {
			t.Errorf("batch %d has the clearance %d, want %d", i, clearance, want)
		}
	}
}

func TestWhatMustBeStoredBeforeABatchLeaves(t *testing.T) {
	newEpoch := outgoing(Run{Offset: 100, Count: 3})
	newEpoch.LeaderEpoch = 4

	for name, c := range map[string]struct {
		out    Outgoing
		want   Clearance
		chunks int
	}{
		"with no gap":                     {out: outgoing(Run{Offset: 100, Count: 3}), want: SendNow},
		"after a gap":                     {out: outgoing(Run{Offset: 101, Count: 3}), want: StorePlanFirst, chunks: 1},
		"with a gap inside":               {out: outgoing(Run{Offset: 100, Count: 1}, Run{Offset: 105, Count: 2}), want: StorePlanFirst, chunks: 1},
		"under a new source leader epoch": {out: newEpoch, want: StoreClaimFirst},
	} {
		s := startedStream()
		_, clearance := s.Send(c.out)
		if chunks := s.PlanChanges().Chunks; clearance != c.want || len(chunks) != c.chunks {
			t.Errorf("%s: the clearance is %d, with the chunks %v", name, clearance, chunks)
		}
		if producerOf(c.out.Batch) != currentProducer {
			t.Errorf("%s: stamped by %+v", name, producerOf(c.out.Batch))
		}
	}
}

func TestASequenceIsSentAgainOnlyForTheSameRecord(t *testing.T) {
	for name, c := range map[string]struct {
		again []Run
		want  Clearance
	}{
		"the same":            {again: []Run{{Offset: 100, Count: 2}, {Offset: 105, Count: 2}}, want: SendNow},
		"fewer":               {again: []Run{{Offset: 100, Count: 1}}, want: SendNow},
		"more":                {again: []Run{{Offset: 100, Count: 2}, {Offset: 105, Count: 9}}, want: SendNow},
		"more, after a gap":   {again: []Run{{Offset: 100, Count: 2}, {Offset: 105, Count: 2}, {Offset: 110, Count: 1}}, want: StorePlanFirst},
		"without the first":   {again: []Run{{Offset: 101, Count: 1}}, want: DoNotSend},
		"without one inside":  {again: []Run{{Offset: 100, Count: 2}, {Offset: 106, Count: 1}}, want: DoNotSend},
		"with the gap filled": {again: []Run{{Offset: 100, Count: 4}}, want: DoNotSend},
	} {
		s := startedStream()
		flight, _ := s.Send(outgoing(Run{Offset: 100, Count: 2}, Run{Offset: 105, Count: 2}))
		s.Answer(flight, -1, kafka.Transient, testNow)
		adoptNothing(s)

		if _, clearance := s.Send(outgoing(c.again...)); clearance != c.want {
			t.Errorf("%s: the clearance is %d, want %d", name, clearance, c.want)
		}
	}
}

func TestARefusedBatchIsHalvedUntilTheRecordGoesAlone(t *testing.T) {
	const bad = 105
	s := startedStream()

	var sizes []int64
	for verdict := Acknowledged; verdict != Refused && len(sizes) < 20; {
		flight := sendRun(s, s.Position.Next, min(8, int64(s.MaxRecords())))
		sizes = append(sizes, flight.Count)
		if s.CanSend(testNow) && s.MaxRecords() < 8 {
			t.Fatalf("a batch may follow %+v while one is being split", flight)
		}

		class := kafka.OK
		if flight.Next > bad {
			class = kafka.Rejected
		}
		verdict = s.Answer(flight, s.Checked, class, testNow)
		if s.NeedsReconcile() {
			adoptNothing(s)
		}
	}

	if want := []int64{8, 4, 4, 2, 1, 1}; !slices.Equal(sizes, want) || s.Position.Next != bad {
		t.Errorf("sent batches of %v up to offset %d, want %v", sizes, s.Position.Next, want)
	}
}

func TestAnEpochThatMakesNoProgressIsGivenUp(t *testing.T) {
	s := startedStream()
	for try := 1; try <= maxStalls; try++ {
		s.Answer(sendRun(s, 100, 1), -1, kafka.BadSequence, testNow)
		if goesOn := adoptNothing(s); goesOn != (try < maxStalls) {
			t.Errorf("after try %d the epoch goes on: %t", try, goesOn)
		}
	}
}

func TestAClaimClosesOnceABatchInDoubtIsAcknowledged(t *testing.T) {
	s := startedStream()
	s.Answer(sendRun(s, 100, 4), -1, kafka.Transient, testNow)
	adoptNothing(s)

	s.Answer(sendRun(s, 100, 2), 10, kafka.OK, testNow)
	s.Close(nil)
	if s.Closed {
		t.Error("closed with half of the batch in doubt")
	}

	s.Answer(sendRun(s, 102, 2), 12, kafka.OK, testNow)
	s.Close(&Position{Next: 200})
	if !s.Closed || s.Resume().Next != 200 {
		t.Errorf("the claim is %+v", s.Claim)
	}
}

func TestSequencesSurviveTheWiresWrap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		near := rapid.Int64Range(0, 5).Draw(t, "wraps")<<31 + rapid.Int64Range(0, math.MaxInt32).Draw(t, "near")
		seq := max(0, near+rapid.Int64Range(-1e9, 1e9).Draw(t, "distance"))

		wire := WireSequence(seq)
		if wire < 0 || unwrap(wire, near) != seq {
			t.Fatalf("%d became %d", seq, unwrap(wire, near))
		}
	})
}
