package drain

// Passing over what blocks a lane, by an operator's order or under on_refusal: skip.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"mirrord/mirror/internal/state"
	"mirrord/spool"
	"mirrord/spool/batch"
)

const (
	skippedPrefix = "skipped-"
	// Without an operator's order, a source's skipped records are kept only up to this many,
	// and up to one part in skippedShare of the spool.
	maxSkipped   = 1000
	skippedShare = 32
)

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
	if err := l.setAside(kept, from, o.automatic); err != nil {
		return err
	}
	l.report(l.writer.Record(state.Incident{Kind: state.Skipped, From: from, To: then.Next, Lost: then.Next - from}))
	l.retire(&then)
	return nil
}

// firstRecord cuts b down to its first record from an offset on. A batch that
// cannot be decoded stays whole.
func (l *lane) firstRecord(b batch.Batch, offset int64) (one batch.Batch) {
	err := l.link.Workspaces.Do(func(w *batch.Workspace) error {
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
func (l *lane) setAside(b batch.Batch, offset int64, automatic bool) error {
	if b == nil || l.policy.MaxAge > 0 { // the file would outlive the deadline
		return nil
	}
	data, err := json.Marshal(skipped{l.link.Target.Name, l.source.Topic, l.source.Partition, offset, b})
	if err != nil {
		return err
	}
	_, limit := l.link.Spool.Usage()
	if count, bytes := l.link.Spool.Recount(l.mirror.Source, skippedPrefix); automatic && (count >= maxSkipped || bytes+int64(len(data)) > limit/skippedShare) {
		l.link.notices.Post("skipped", slog.LevelWarn, "skipped records are no longer kept in the spool folder", "they have used up their share of it",
			slog.String("remedy", "move "+filepath.Join(l.mirror.Source, skippedPrefix+"*.json")+" elsewhere"))
		return nil
	}
	l.link.notices.Clear("skipped", "skipped records are kept again")
	name := fmt.Sprintf("%s%d-%d", skippedPrefix, time.Now().UnixNano(), offset)
	if err := l.link.Spool.SaveNote(l.mirror.Source, name, data); err != nil {
		return fmt.Errorf("keep the record before skipping it: %w", err)
	}
	l.logger().Info("kept a skipped record in the spool folder", "file", filepath.Join(l.mirror.Source, name+".json"))
	return nil
}
