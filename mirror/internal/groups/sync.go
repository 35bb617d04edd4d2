package groups

import (
	"context"
	"maps"
	"time"

	"golang.org/x/sync/errgroup"

	"mirrord/internal/kafka"
	"mirrord/internal/status"
	"mirrord/mirror/internal/handover"
	"mirrord/mirror/internal/state"
)

// renewEvery is well inside the week after which a broker drops a commit.
const renewEvery = time.Hour

// Sync is the group sync of one link, for one goroutine.
type Sync struct {
	Source, Target *kafka.Cluster
	renewed        time.Time
}

// Follows reports whether a group's position follows on a lane.
type Follows func(group string) func(state.Lane) bool

// Round saves the source's commits on the lanes, and moves the groups. Groups
// that were saved earlier are moved even if the source cannot be read, since
// delivery from the spool may have reached their commits.
func (s *Sync) Round(ctx context.Context, store *state.Store, lanes []state.Lane, follows Follows) ([]status.Group, error) {
	unread := s.save(ctx, store, lanes, follows)
	if err := store.Flush(ctx); err != nil {
		return nil, err
	}
	surveyed, err := handover.Stored(ctx, s.Target, store, lanes)
	if err != nil {
		return nil, err
	}
	// A failover may have come since the lanes were listed.
	maps.DeleteFunc(surveyed, func(lane state.Lane, _ *handover.Surveyed) bool { return store.Promoted(lane) })
	saved := store.Groups(s.Source.ID())
	maps.DeleteFunc(saved, func(name string, _ state.Group) bool { return follows(name) == nil })
	mover := Mover{Target: s.Target, Lanes: surveyed, Renew: time.Since(s.renewed) > renewEvery}
	if mover.Renew {
		s.renewed = time.Now()
	}
	return mover.Move(ctx, saved), unread
}

func (s *Sync) save(ctx context.Context, store *state.Store, lanes []state.Lane, follows Follows) error {
	groups, err := s.Source.Groups(ctx)
	if err != nil {
		return err
	}
	saved := store.Groups(s.Source.ID())
	var group errgroup.Group
	group.SetLimit(parallelGroups)
	for name := range groups {
		if on := follows(name); on != nil {
			group.Go(func() error {
				commits, err := s.Source.GroupCommits(ctx, name)
				if merged := merge(saved[name], commits, lanes, on); err == nil && merged != nil {
					store.SaveGroup(s.Source.ID(), name, *merged)
				}
				return err
			})
		}
	}
	return group.Wait()
}

// merge gives a group with the commits on the lanes laid over it, or nil if that
// changes nothing. Commits on other lanes, such as promoted ones, stay as they are.
func merge(saved state.Group, commits kafka.Commits, lanes []state.Lane, on func(state.Lane) bool) *state.Group {
	merged, changed := state.Group{Time: time.Now().UTC(), Commits: map[string]map[int32]int64{}}, false
	for topic, partitions := range saved.Commits {
		merged.Commits[topic] = maps.Clone(partitions)
	}
	for _, lane := range lanes {
		offset, committed := commits[kafka.TopicPartition{Topic: lane.Topic, Partition: lane.Partition}]
		if old, known := merged.Commits[lane.Topic][lane.Partition]; !committed || known && old == offset || !on(lane) {
			continue
		}
		if changed = true; merged.Commits[lane.Topic] == nil {
			merged.Commits[lane.Topic] = map[int32]int64{}
		}
		merged.Commits[lane.Topic][lane.Partition] = offset
	}
	if !changed {
		return nil
	}
	return &merged
}
