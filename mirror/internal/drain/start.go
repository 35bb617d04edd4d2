package drain

import (
	"cmp"
	"context"
	"slices"

	"mirrord/config"
	"mirrord/internal/kafka"
	"mirrord/mirror/internal/ingest"
	"mirrord/mirror/internal/state"
	"mirrord/spool"
)

func position(log *spool.Log, next int64) state.Position {
	return state.Position{TopicID: ingest.TopicID(log), Log: log.Identity().ID, Next: next}
}

// begin looks up `start` for the lanes that await it, and reports whether the
// first start is over.
func (g *ledger) begin(ctx context.Context) bool {
	contacted := g.link.Source.Contact().Succeeded
	g.mu.Lock()
	g.late = g.late || contacted
	byMirror := map[*config.Mirror][]*lane{}
	for _, l := range g.unplaced {
		byMirror[l.mirror] = append(byMirror[l.mirror], l)
	}
	g.mu.Unlock()
	placed := map[*lane]bool{}
	var failure error
	for mirror, lanes := range byMirror {
		if contacted {
			failure = cmp.Or(failure, g.place(ctx, mirror.Start, lanes, placed))
		}
	}
	g.link.board.Track(ctx, "start", failure, "cannot look up where to start", "found where to start")
	g.mu.Lock()
	defer g.mu.Unlock()
	g.unplaced = slices.DeleteFunc(g.unplaced, func(l *lane) bool { return placed[l] })
	for l := range placed {
		g.link.queue.hurry(l)
		g.link.Source.Release()
	}
	g.Began = g.late && len(g.unplaced) == 0
	return g.Began
}

func (g *ledger) place(ctx context.Context, start config.Start, lanes []*lane, placed map[*lane]bool) (failure error) {
	partitions := make([]kafka.TopicPartition, len(lanes))
	for i, l := range lanes {
		partitions[i] = l.source.TopicPartition
	}
	offsets, err := g.lookUp(ctx, start, partitions)
	if err != nil {
		return err
	}
	for _, l := range lanes {
		offset, found := offsets[l.source.TopicPartition]
		latest := l.source.Latest()
		if offset.Err != nil || latest == nil {
			failure = cmp.Or(offset.Err, errNoSource)
			continue
		}
		placed[l] = true
		l.mu.Lock()
		if found && !l.view.Filled {
			l.view.Position = new(position(latest, offset.Offset))
		}
		l.mu.Unlock()
	}
	return failure
}

// lookUp leaves out the partitions that start at their earliest record.
func (g *ledger) lookUp(ctx context.Context, start config.Start, partitions []kafka.TopicPartition) (map[kafka.TopicPartition]kafka.Offset, error) {
	source := g.link.Source.Kafka()
	// The stable end, so that a transaction that is open now arrives whole.
	offsets := source.Offsets(ctx, partitions, kafka.Stable)
	switch {
	case start.Group != "":
		commits, err := source.GroupCommits(ctx, start.Group)
		if err != nil {
			return nil, err
		}
		for _, tp := range partitions {
			if commit, ok := commits[tp]; ok {
				offsets[tp] = kafka.Offset{Offset: min(commit, offsets[tp].Offset), Err: offsets[tp].Err}
			} else {
				delete(offsets, tp)
			}
		}
		if len(offsets) == 0 {
			g.link.Log.Warn("the group that `start` names has committed on none of the topics; starting at their earliest records", "group", start.Group)
		}
	case !start.Time.IsZero():
		for tp, first := range source.Offsets(ctx, partitions, start.Time.UnixMilli()) {
			if first.Err != nil || first.Offset >= 0 {
				offsets[tp] = first
			}
		}
	}
	return offsets, nil
}
