package drain

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"mirrord/internal/control"
	"mirrord/internal/status"
	"mirrord/mirror/internal/state"
	"mirrord/spool"
	"mirrord/spool/batch"
)

// order is an operator's command, which the lane's next mender carries out.
type order struct {
	control.LaneCommand
	next *int64 // where the lane stood when the operator looked
	done chan error
}

// Command applies an operator's command to the lanes that it selects.
func (k *Link) Command(ctx context.Context, c control.LaneCommand) (outcomes []control.LaneOutcome) {
	pending := map[int]*order{}
	var lanes []*lane
	for _, l := range k.allLanes() {
		s := l.status()
		if !c.Selects(s.Source, s.Topic, s.Partition) || c.Target != "" && c.Target != s.Target {
			continue
		}
		outcome := control.LaneOutcome{Lane: s, Applies: applies(c, s)}
		if outcome.Applies && s.Remote {
			outcome.Error = "daemon " + cmp.Or(s.Daemon, "of another host") + " carries it; run this there"
		} else if outcome.Applies && !c.DryRun {
			o := &order{c, s.NextOffset, make(chan error, 1)}
			l.mu.Lock()
			l.orders = append(l.orders, o)
			l.mu.Unlock()
			l.recall()
			pending[len(outcomes)] = o
		}
		outcomes, lanes = append(outcomes, outcome), append(lanes, l)
	}
	for i, o := range pending {
		var err error
		select {
		case err = <-o.done:
		case <-ctx.Done():
			err = errors.New("it was not confirmed in time; the target must be reachable")
			lanes[i].nextOrder(func(other *order) bool { return other == o })
		}
		if err != nil {
			outcomes[i].Error = err.Error()
		}
	}
	return outcomes
}

// applies reports whether a command would change a lane, which makes each safe to repeat.
func applies(c control.LaneCommand, s status.Lane) bool {
	if c.Action == control.Pause {
		return s.State != status.Paused && s.State != status.Halted && s.State != status.Fenced && s.State != status.Promoted
	} else if s.State == status.Promoted && c.Topic == "" {
		return false // too grave to come of a command for all lanes
	}
	return s.Awaits == string(c.Action)
}

// nextOrder removes and gives the first order that matches, or nil.
func (l *lane) nextOrder(matches func(*order) bool) *order {
	l.mu.Lock()
	defer l.mu.Unlock()
	at := slices.IndexFunc(l.orders, matches)
	if at < 0 {
		return nil
	}
	o := l.orders[at]
	l.orders = slices.Delete(l.orders, at, at+1)
	return o
}

// heedReseed readies a halted lane for a reseed, which needs no claim to begin.
func (l *lane) heedReseed(context.Context, *state.Store) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reseed = slices.ContainsFunc(l.orders, func(o *order) bool { return o.Action == control.Reseed })
	if l.reseed && l.writer == nil {
		l.unusable = nil
	}
	return nil
}

// obey carries out the lane's orders, and confirms each once it is stored.
func (l *lane) obey(ctx context.Context, store *state.Store) error {
	o := l.nextOrder(func(*order) bool { return true })
	if o == nil {
		return nil
	}
	var err error
	switch o.Action {
	case control.Pause:
		l.writer.Hold = state.Paused
	case control.Resume:
		l.writer.Hold = ""
	case control.Skip:
		err = l.skip(ctx, store, o)
	case control.Reseed: // take has done it
	}
	if l.writer != nil {
		l.writer.Save()
	}
	if err == nil {
		l.logger().Info("a command was carried out", "command", o.Action)
		err = store.Flush(ctx)
	}
	if err == nil && o.Action == control.Pause {
		l.show(ctx, errPaused.condition())
	} else if err == nil {
		l.show(ctx, status.Condition{State: status.Starting})
	}
	o.done <- err
	return errAgain
}

// skipped is the note that keeps what an operator skipped.
type skipped struct {
	Target    string `json:"target"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	// Batch is a v2 record batch that holds the record.
	Batch []byte `json:"batch"`
}

// skip passes over whatever stops the lane: one record, a batch that cannot be
// decoded, or a gap that the source cannot fill.
func (l *lane) skip(ctx context.Context, store *state.Store, o *order) error {
	if err := l.bind(ctx, store); err != nil {
		return err
	}
	then := l.writer.Position
	from := then.Next
	if o.next == nil || *o.next != from {
		return errors.New("the lane has moved on by itself")
	}
	data, err := l.reader.Read(from, nil, 0)
	var gap *spool.Gap
	if errors.As(err, &gap) {
		from, then.Next, err = gap.From, gap.To, nil
		if got, failure := l.source.Refetch(ctx, l.log, gap.From, gap.To); failure == nil {
			data = got.Batches
		}
	}
	if err != nil {
		return err
	}
	kept, _, _ := batch.Split(data)
	if kept != nil {
		kept = l.firstRecord(kept, from)
		from, then.Next = max(from, kept.BaseOffset()), kept.EndOffset()
	} else if gap == nil {
		return errors.New("nothing is waiting to be delivered")
	}
	if o.Offset != nil && *o.Offset != from {
		return fmt.Errorf("the lane is held up at offset %d, not %d", from, *o.Offset)
	}
	if err := l.setAside(kept, from); err != nil {
		return err
	}
	l.report(l.writer.Record(state.Incident{Kind: state.Skipped, From: from, To: then.Next, Lost: then.Next - from}))
	l.retire(&then)
	return nil
}

// firstRecord cuts b down to its first record from an offset on. A batch that
// cannot be decoded stays whole.
func (l *lane) firstRecord(b batch.Batch, offset int64) (one batch.Batch) {
	err := l.link.Workshop.Do(func(w *batch.Workspace) error {
		err := w.Collect(b, func(r *batch.Record) bool { return r.Offset >= offset && w.Count() == 0 })
		if err == nil && w.Count() > 0 {
			one, err = w.Finish(nil, batch.Compression{}, b)
		}
		return err
	})
	if err != nil || one == nil {
		return b
	}
	return one
}

// setAside keeps a skipped batch, if there is one, in the spool folder.
func (l *lane) setAside(b batch.Batch, offset int64) error {
	if b == nil || l.policy.MaxAge > 0 { // the file would outlive the deadline
		return nil
	}
	data, err := json.Marshal(skipped{l.link.Target.Name, l.source.Topic, l.source.Partition, offset, b})
	if err != nil {
		return err
	}
	name := fmt.Sprintf("skipped-%d-%d", time.Now().UnixNano(), offset)
	if err := l.link.Spool.SaveNote(l.mirror.Source, name, data); err != nil {
		return fmt.Errorf("keep the record before skipping it: %w", err)
	}
	l.logger().Info("kept a skipped record in the spool folder", "file", filepath.Join(l.mirror.Source, name+".json"))
	return nil
}
