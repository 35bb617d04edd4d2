package handover

import (
	"context"
	"fmt"
	"math"
	"sort"

	"mirrord/internal/kafka"
	"mirrord/mirror/internal/state"
	"mirrord/spool/batch"
)

// Unlimited is the Sent of an examination that cannot know how much was sent.
const Unlimited = math.MaxInt64

// Examination compares a target partition with a lane's current claim.
type Examination struct {
	Cluster *kafka.Cluster
	Route   kafka.Route
	History *state.History
	Span    kafka.Span
	// Sent bounds the sequences that can have landed.
	Sent int64
	// Examiner is the examiner's own unstarted claim, if it has one.
	Examiner state.ClaimID
}

// Findings is what the target showed.
type Findings struct {
	state.Tail
	// LandedBytes is the size of the claim's own batches that were found in place.
	LandedBytes int
	// Foreign counts offsets that another writer took, the last of them below ForeignEnd.
	Foreign, ForeignEnd int64
	// Strays counts records of ours that are out of place, and Doubtful those
	// that may have landed where the evidence is gone. Both end up repeated.
	Strays, Doubtful int64
	// Resend, unless nil, is the source offset from which a new epoch must go
	// on for the last value of every key to be right.
	Resend *int64
	// Cut, unless nil, is the target offset from which acknowledged records are
	// gone. Missing is the position of the first of them.
	Cut     *int64
	Missing state.Position
}

// Run reads the target from where the claim last accounted for it.
func (x Examination) Run(ctx context.Context) (*Findings, error) {
	e := x.History.Current()
	f := &Findings{Tail: e.Stored()}
	if e.Closed {
		x.Sent = e.Settled
	}
	if x.Span.End == e.Checked {
		return f, nil
	}
	if err := x.findCut(ctx, f); err != nil {
		return nil, err
	}
	if f.Cut != nil {
		return f, x.scan(ctx, *f.Cut, func(b batch.Batch) error {
			if !b.Control() && x.History.Ours(b.ProducerID()) {
				f.Strays += int64(b.Count())
			}
			return nil
		})
	}
	w := walk{Examination: x, Findings: f, epoch: e, cursor: e.Checked}
	if err := x.scan(ctx, e.Checked, w.visit); err != nil {
		return nil, err
	}
	w.finish()
	return f, nil
}

func (x Examination) scan(ctx context.Context, from int64, visit func(batch.Batch) error) error {
	return x.Cluster.Scan(ctx, x.Route, max(from, x.Span.Start), x.Span.End, visit)
}

// findCut checks that the last record known to be delivered is still in place,
// and if not, searches for the first that is gone.
func (x Examination) findCut(ctx context.Context, f *Findings) (err error) {
	e := x.History.Current()
	m := x.History.Map(f.Tail)
	gone := func(i int) bool {
		there := true
		if s, seq := m.Record(int64(i)); err == nil {
			there, err = x.inPlace(ctx, s, seq)
		}
		return !there
	}
	n := int(m.Count())
	if n > 0 && gone(n-1) {
		s, seq := m.Record(int64(sort.Search(n-1, gone)))
		f.Cut, f.Missing = new(min(s.Target(seq), x.Span.End)), s.Position
		f.Missing.Next = s.Source(seq)
	} else if x.Span.End < e.Checked {
		f.Cut, f.Missing = new(x.Span.End), e.Position // only markers or foreign records are gone
	}
	return err
}

// inPlace gives the benefit of the doubt to a record that cleaning or retention
// has removed.
func (x Examination) inPlace(ctx context.Context, s state.Stretch, seq int64) (bool, error) {
	offset := s.Target(seq)
	if offset < x.Span.Start || offset >= x.Span.End {
		return offset < x.Span.End, nil
	}
	there := true
	err := x.Cluster.Scan(ctx, x.Route, offset, offset+1, func(b batch.Batch) error {
		there = !b.Control() && producerOf(b) == s.ID.Producer &&
			state.WireSequence(int64(b.Sequence())+offset-b.BaseOffset()) == state.WireSequence(seq)
		return nil
	})
	return there, err
}

func producerOf(b batch.Batch) kafka.Producer {
	return kafka.Producer{ID: b.ProducerID(), Epoch: b.ProducerEpoch()}
}

// walk accounts for the target's offsets one batch at a time.
type walk struct {
	Examination
	*Findings
	epoch  *state.Epoch
	cursor int64
	// holes counts the offsets without a batch since our last, from holesFrom on.
	holes, holesFrom int64
}

func (w *walk) pass(to int64) {
	if to > w.cursor {
		if w.holes == 0 {
			w.holesFrom = w.cursor
		}
		w.holes += to - w.cursor
	}
}

func (w *walk) visit(b batch.Batch) error {
	w.pass(b.BaseOffset())
	w.cursor = b.EndOffset()
	switch p, own := producerOf(b), w.epoch.ID.Producer; {
	case !w.History.Ours(p.ID):
		w.Foreign, w.ForeignEnd = w.Foreign+b.Span(), b.EndOffset()
	case b.Control():
	case p == own:
		w.visitOwn(b)
	case p.ID == own.ID && p.Epoch > own.Epoch:
		return fmt.Errorf("offset %d was written by epoch %d, which %s does not know: %w", b.BaseOffset(), p.Epoch, state.Topic, ErrUnknownEpoch)
	default:
		// The broker had forgotten the fence, and let an older epoch through.
		w.Strays += int64(b.Count())
		if old := w.History.Of(p); old != nil && old.Started && old.Position.Lineage == w.epoch.Position.Lineage {
			w.resendFrom(old.Plan.At(state.Unwrap(b.Sequence(), old.Settled)))
		}
	}
	return nil
}

func (w *walk) visitOwn(b batch.Batch) {
	seq := state.Unwrap(b.Sequence(), w.Settled+w.holes)
	if ahead := seq - w.Settled; ahead > 0 && ahead <= w.holes {
		w.land(w.holesFrom, ahead) // stored, and removed since
	}
	if seq == w.Settled {
		w.land(b.BaseOffset(), b.Span())
		w.LandedBytes += len(b)
		return
	}
	w.Strays += int64(b.Count())
	if seq+b.Span() != w.Settled { // a second copy of the latest batch changes no key's last value
		w.resendFrom(w.epoch.Plan.At(max(0, min(seq, w.Settled))))
	}
}

func (w *walk) land(offset, count int64) {
	w.Late.Set(w.Settled, offset)
	w.Settled, w.holes = w.Settled+count, 0
}

func (w *walk) resendFrom(offset int64) {
	if w.Resend == nil || offset < *w.Resend {
		w.Resend = &offset
	}
}

// finish decides about offsets at the end whose batches are gone. They are
// counted as ours only if nobody else is known to have written there.
func (w *walk) finish() {
	w.pass(w.Span.End)
	possible := max(0, w.Sent-w.Settled)
	alone := !w.epoch.Foreign && w.Foreign == 0 && w.History.Unstarted(w.Examiner) == 0
	if w.holes > 0 && w.holes <= possible && alone {
		w.land(w.holesFrom, w.holes)
	}
	w.Doubtful = min(w.holes, possible)
}

// Incidents describes the findings, for a lane that will go on from next.
func (f *Findings) Incidents(before state.Claim, next int64) (incidents []state.Incident) {
	if f.Cut != nil && f.Missing.Next != before.Position.Next {
		incidents = append(incidents, state.Incident{Kind: state.TargetTruncated, From: f.Missing.Next, To: before.Position.Next})
	}
	if f.Foreign > 0 && !before.Foreign {
		incidents = append(incidents, state.Incident{Kind: state.ForeignWriter, From: next, To: next})
	}
	if repeated := f.Strays + f.Doubtful; repeated > 0 {
		incident := state.Incident{Kind: state.Repeats, From: next, To: next, Repeated: repeated}
		if f.Resend != nil && *f.Resend < next {
			incident.From, incident.Repeated = *f.Resend, repeated+next-*f.Resend
		}
		incidents = append(incidents, incident)
	}
	return incidents
}
