package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"mirrord/config"
	"mirrord/internal/kafka"
	"mirrord/internal/status"
	"mirrord/mirror/internal/ingest"
	"mirrord/mirror/internal/state"
	"mirrord/spool"
)

func position(log *spool.Log, next int64) state.Position {
	return state.Position{TopicID: ingest.TopicID(log), Log: log.Identity().ID, Next: next}
}

// resumes reports a mirror that takes over from MirrorMaker, whose stored positions
// hold for any partition, whenever we come to it.
func resumes(m *config.Mirror) bool {
	return m.Start.MM2 || m.Start.Group != "" && m.Start.Group == m.CommitGroup
}

// begin looks up `start` for the lanes that await it, and reports whether none is left.
func (g *ledger) begin(ctx context.Context) bool {
	contacted := g.link.Source.Contact().Succeeded
	g.mu.Lock()
	g.late = g.late || contacted
	byMirror := map[*config.Mirror][]*lane{}
	for l := range g.unplaced {
		if l.cursor().Filled {
			delete(g.unplaced, l)
		} else if contacted {
			byMirror[l.mirror] = append(byMirror[l.mirror], l)
		}
	}
	g.mu.Unlock()
	outcomes := map[*lane]error{}
	for mirror, lanes := range byMirror {
		g.place(ctx, mirror, lanes, outcomes)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	var failure error
	for l, err := range outcomes {
		if g.unplaced[l], failure = err, cmp.Or(failure, err); err == nil {
			delete(g.unplaced, l)
			g.link.queue.hurry(l)
			g.link.Source.Release()
		}
	}
	g.link.notices.Track(ctx, "start", failure, "cannot look up where to start", "found where to start")
	g.Began = g.Began || g.late && len(g.unplaced) == 0
	return g.late && len(g.unplaced) == 0
}

func (g *ledger) place(ctx context.Context, m *config.Mirror, lanes []*lane, outcomes map[*lane]error) {
	offsets := g.lookUp(ctx, m, lanes)
	for _, l := range lanes {
		offset, found := offsets[l.source.TopicPartition]
		latest := l.source.Latest()
		if outcomes[l] = offset.Err; offset.Err == nil && latest == nil {
			outcomes[l] = errNoSource
		}
		var known *obstacle
		if outcomes[l] != nil && !errors.As(outcomes[l], &known) {
			outcomes[l] = awaitSource(outcomes[l])
		}
		l.mu.Lock()
		if outcomes[l] == nil && found && !l.view.Filled {
			l.view.Position = new(position(latest, offset.Offset))
		}
		l.mu.Unlock()
	}
}

// lookUp leaves out the partitions that start at their earliest record.
func (g *ledger) lookUp(ctx context.Context, m *config.Mirror, lanes []*lane) map[kafka.TopicPartition]kafka.Offset {
	source, start, partitions := g.link.Source.Kafka(), m.Start, make([]kafka.TopicPartition, len(lanes))
	for i, l := range lanes {
		partitions[i] = l.source.TopicPartition
	}
	// The stable end, so that a transaction that is open now arrives whole.
	offsets := source.Offsets(ctx, partitions, kafka.Stable)
	switch {
	case start.Group != "" || start.MM2:
		g.resume(ctx, m, lanes, offsets, source.Offsets(ctx, partitions, kafka.End))
	case !start.Time.IsZero():
		for tp, first := range source.Offsets(ctx, partitions, start.Time.UnixMilli()) {
			if first.Err != nil || first.Offset >= 0 {
				offsets[tp] = first
			}
		}
	}
	return offsets
}

// resume replaces the stable ends in offsets by the stored positions.
func (g *ledger) resume(ctx context.Context, m *config.Mirror, lanes []*lane, offsets, ends map[kafka.TopicPartition]kafka.Offset) {
	stored, err := g.predecessor(ctx, m)
	for _, l := range lanes {
		tp := l.source.TopicPartition
		next, known := stored[tp]
		switch failure := cmp.Or(offsets[tp].Err, ends[tp].Err); {
		case err != nil:
			offsets[tp] = kafka.Offset{Err: awaitPredecessor(err)}
		case failure != nil:
			offsets[tp] = kafka.Offset{Err: failure}
		case known && !resumes(m):
			offsets[tp] = kafka.Offset{Offset: min(next, offsets[tp].Offset)}
		case known && next <= ends[tp].Offset:
			offsets[tp] = kafka.Offset{Offset: next}
			l.resumed.Store(true)
		case m.Start.Otherwise == "" || l.newcomer || l.cursor().Position != nil:
			delete(offsets, tp)
		case m.Start.Otherwise == "none":
			offsets[tp] = kafka.Offset{Err: &obstacle{state: status.Blocked, cause: fmt.Errorf("%s has no stored position, and auto.offset.reset is none", tp),
				remedy: "commit one and restart, or choose earliest or latest"}}
		}
	}
	if err == nil && len(stored) == 0 {
		g.link.notices.Post("no position", slog.LevelWarn, "there is no stored position to start from", "starting at "+cmp.Or(m.Start.Otherwise, "earliest"))
	}
}
