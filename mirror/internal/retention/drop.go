package retention

// Removing segments that a target may still need.

import (
	"log/slog"
	"slices"

	"mirrord/spool"
	"mirrord/spool/batch"
)

// drop removes segments that may be undelivered. Each lane records its own loss
// when it gets there.
func (p *partition) drop(log *spool.Log, segments []spool.Segment) error {
	segments = slices.DeleteFunc(segments, func(s spool.Segment) bool {
		return s.Active && s.Size == 0 || s.Gap == spool.Dropped || s.Gap == spool.Lost
	})
	if len(segments) == 0 {
		return nil
	}

	from := max(p.Delivered(log), segments[0].Base)
	to := segments[len(segments)-1].End
	tombstones := p.countTombstones(log, segments, from)
	if from < to {
		p.service.notices.Post("dropping "+p.Topic, slog.LevelError,
			"the spool is dropping records that are not delivered, as their class allows", "class "+p.Policy().Name,
			slog.String("topic", p.Topic), slog.Int("partition", int(p.Partition.Partition)),
			slog.Int64("from", from), slog.Int64("before", to))
	}
	p.ReportDroppedTombstones(tombstones)

	return log.Drop(segments)
}

func (p *partition) countTombstones(log *spool.Log, segments []spool.Segment, from int64) int64 {
	var tombstones int64
	for _, seg := range segments {
		// A segment that cannot be read must still go.
		_ = p.eachBatch(log, seg, from, func(records batch.Records) {
			var r batch.Record
			for records.Next(&r) {
				if r.Offset >= from && r.Tombstone() {
					tombstones++
				}
			}
		})
	}
	return tombstones
}

func (p *partition) eachBatch(log *spool.Log, seg spool.Segment, from int64, visit func(batch.Records)) error {
	var scanner spool.Scanner
	return scanner.Scan(log, seg, from, func(b batch.Batch) error {
		return p.service.source.Workspaces.Do(func(w *batch.Workspace) error {
			records, err := w.Decode(b)
			visit(records)
			return err
		})
	})
}
