package drain

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"mirrord/internal/kafka"
	"mirrord/internal/pause"
	"mirrord/internal/status"
	"mirrord/mirror/internal/state"
	"mirrord/mirror/internal/topics"
)

const (
	// trimEvery is counted in ticks: ten minutes by default.
	trimEvery = 120
	// LastError that passes within noteworthy is not logged.
	noteworthy = 2 * time.Second
	// A link with over inspectedAtOnce lanes inspects them in turn, within inspectionTurns ticks.
	inspectedAtOnce = 2000
	inspectionTurns = 5
)

// watch stores progress, and looks for what flowing lanes cannot see themselves.
func (k *Link) watch(ctx context.Context) {
	k.workers.Go(func() {
		// Apart from the rest, which waits for brokers that may be dead.
		for lanes := []status.Lane(nil); pause.For(ctx, k.tick()); {
			if lanes = k.sumUp(ctx, lanes); k.fleet != nil {
				k.standIn()
			}
			if s := k.session.Load(); s != nil {
				if k.fleet != nil {
					k.announce(s.store, lanes)
					k.listen(s.store)
				}
				s.store.Beat(k.Owner)
				k.report(s.store)
				_ = s.store.Flush(ctx) // inspect reports it
			}
		}
	})
	_, _ = k.cluster.Refresh(ctx) // so that its status is known, even with no lane
	for round := 1; pause.For(ctx, k.tick()); round++ {
		s, err := k.connect(ctx)
		if errors.Is(err, errNoSource) {
			_, _ = k.cluster.Refresh(ctx) // so that its status is known
		}
		if err == nil {
			err = k.inspect(ctx, s, inTurn(k.allLanes(), round))
		}
		if err == nil && round%trimEvery == 2 {
			k.trim(ctx, s.store)
			err = s.taker.KeepAlive(ctx)
		}
		k.unreachable.Store(&err)
		if !errors.Is(err, errNoSource) {
			k.notices.Track(ctx, "target", err, "cannot use the target; the spool holds the records meanwhile", "the target works again")
		}
	}
}

func inTurn(lanes []*lane, round int) []*lane {
	turns := min((len(lanes)-1)/inspectedAtOnce+1, inspectionTurns)
	turn := round % turns
	return lanes[len(lanes)*turn/turns : len(lanes)*(turn+1)/turns]
}

// inspect recalls the flowing lanes whose claim, topic or end is not as they believe.
func (k *Link) inspect(ctx context.Context, s *session, lanes []*lane) error {
	meta, err := k.cluster.Refresh(ctx)
	if err != nil {
		return err
	}
	stateErr := s.store.Sync(ctx)
	type sighting struct {
		*lane
		claim   state.ClaimID
		checked int64
	}
	wants := map[string]topics.Want{}
	before, idle := make([]sighting, 0, len(lanes)), make([]kafka.TopicPartition, 0, len(lanes))
	for _, l := range lanes {
		if l.sender.Load() == nil {
			continue
		}
		v := l.snapshot()
		if before = append(before, sighting{l, v.claim, v.checked}); v.idle {
			idle = append(idle, l.target)
		}
		if wants[l.target.Topic].Partitions <= l.source.Partition {
			wants[l.target.Topic] = l.want()
		}
	}
	limits := k.keeper.Review(ctx, slices.Collect(maps.Values(wants)))
	ends := k.cluster.Offsets(ctx, idle, kafka.End)
	for _, was := range before {
		l := was.lane
		now, topic := l.snapshot(), meta.Topics[l.target.Topic]
		newest, _ := s.store.Newest(l.key())
		end, asked := ends[l.target]
		moved := asked && end.Err == nil && now.idle && now.checked == was.checked && end.Offset != now.checked
		replaced := topic == nil || topic.ID.Differs(newest.TargetID)
		if moved || replaced || stateErr == nil && newest.ID != was.claim || s.store.Gone() || limits[l.target.Topic].Unfit {
			l.recall()
		}
	}
	return stateErr
}

func (l *lane) snapshot() view {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.view
}

// trim lets the offset map follow the target's retention.
func (k *Link) trim(ctx context.Context, store *state.Store) {
	lanes := slices.DeleteFunc(slices.Clone(k.allLanes()), func(l *lane) bool { return l.sender.Load() == nil })
	partitions := make([]kafka.TopicPartition, len(lanes))
	for i, l := range lanes {
		partitions[i] = l.target
	}
	starts := k.cluster.Offsets(ctx, partitions, kafka.Earliest)
	for _, l := range lanes {
		if l.keyed.Load() {
			starts[l.target] = kafka.Offset{Offset: 1} // its claims all start at 0, and only the last matters
		}
		if newest, _ := store.Newest(l.key()); starts[l.target].Err == nil && newest.Owner == k.Owner {
			store.Trim(l.key(), starts[l.target].Offset)
		}
	}
	store.ForgetOwners()
}

// sumUp logs, in one line each, the states that many lanes tend to share.
func (k *Link) sumUp(ctx context.Context, lanes []status.Lane) []status.Lane {
	all := k.allLanes()
	lanes = statusOf(lanes, all)
	k.record(all, lanes)
	for _, shared := range []status.State{status.Retrying, status.Waiting, status.Fenced} {
		var affected []*status.Lane
		for i := range lanes {
			if lanes[i].State == shared && !lanes[i].Remote && time.Since(lanes[i].Since) >= noteworthy {
				affected = append(affected, &lanes[i])
			}
		}
		if len(affected) == 0 {
			k.notices.Clear(string(shared), "no lane is "+string(shared)+" any more")
		} else if first := affected[0]; ctx.Err() == nil {
			k.notices.Post(string(shared), slog.LevelWarn, "lanes are "+string(shared), first.Cause, slog.Int("lanes", len(affected)),
				slog.String("topic", first.Topic), slog.Int("partition", int(first.Partition)), slog.String("remedy", first.Remedy))
		}
	}
	return lanes
}
