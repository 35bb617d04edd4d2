package groups

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"mirrord/config"
	"mirrord/internal/kafka"
	"mirrord/internal/status"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/fleet"
	"mirrord/mirror/internal/handover"
	"mirrord/mirror/internal/offsetmap"
	"mirrord/mirror/internal/state"
)

// renewEvery is well inside the week after which a broker drops a commit.
const renewEvery = time.Hour

// Sync is the group sync of one link, for one goroutine.
type Sync struct {
	Source, Target *kafka.Cluster
	// Inbound gives the source's own state, or nil if no mirror writes to it.
	Inbound func(context.Context) (*state.Store, error)
	// Inherit, unless nil, finds MirrorMaker 2's last checkpoint of a group.
	Inherit func(ctx context.Context, group string, lane claim.Lane) (state.Checkpoint, bool, error)
	// Watching only reports, while another daemon does the work.
	Watching bool
	// Withheld is passed on to the Mover.
	Withheld map[string]bool
	renewed  time.Time
}

// Follows reports whether a group's position follows on a lane.
type Follows func(group string) func(claim.Lane) bool

// ScratchPrefix begins the names of a drill's groups, which never follow.
const ScratchPrefix = "mirrord-rehearsal-"

// Matching follows each group on the lanes of the mirrors whose pattern matches
// it, and the groups in also on every lane.
func Matching(mirrors []*config.Mirror, owns func(claim.Lane, *config.Mirror) bool, also map[string]state.Group) Follows {
	return func(group string) func(claim.Lane) bool {
		_, named := also[group]
		matching := slices.DeleteFunc(slices.Clone(mirrors), func(m *config.Mirror) bool {
			return !m.Follows(group) && !named || group == m.CommitGroup
		})
		if len(matching) == 0 || strings.HasPrefix(group, ScratchPrefix) || strings.HasPrefix(group, fleet.GroupPrefix) {
			return nil
		}
		return func(lane claim.Lane) bool {
			return slices.ContainsFunc(matching, func(m *config.Mirror) bool { return owns(lane, m) })
		}
	}
}

// Round saves the source's committed offsets on the lanes, and moves the groups. Groups
// that were saved earlier are moved even if the source cannot be read, since
// delivery from the spool may have reached their offsets.
func (s *Sync) Round(ctx context.Context, store *state.Store, lanes []claim.Lane, follows Follows) ([]status.Group, error) {
	var unread error
	if !s.Watching {
		unread = s.save(ctx, store, lanes, follows)
	}
	if err := store.Flush(ctx); err != nil {
		return nil, err
	}
	surveyed, err := handover.Stored(ctx, s.Target, store, lanes)
	if err != nil {
		return nil, err
	}

	// A failover may have come since the lanes were listed.
	maps.DeleteFunc(surveyed, func(lane claim.Lane, _ *handover.Surveyed) bool { return store.Promoted(lane) })
	saved := store.Groups(s.Source.ID())
	maps.DeleteFunc(saved, func(name string, _ state.Group) bool { return follows(name) == nil })
	inheritErr := s.inherit(ctx, store, saved, surveyed)

	mover := Mover{
		Target:   s.Target,
		Store:    store,
		Lanes:    surveyed,
		DryRun:   s.Watching,
		Renew:    time.Since(s.renewed) > renewEvery,
		Withheld: s.Withheld,
	}
	if mover.Renew && !s.Watching {
		s.renewed = time.Now()
	}
	return mover.Move(ctx, saved), cmp.Or(unread, inheritErr, store.Oversized())
}

func (s *Sync) save(ctx context.Context, store *state.Store, lanes []claim.Lane, follows Follows) error {
	groups, err := s.Source.Groups(ctx)
	if err != nil {
		return err
	}
	inbound, err := s.inboundMaps(ctx)
	if err != nil {
		return err
	}

	names := slices.DeleteFunc(slices.Collect(maps.Keys(groups)), func(name string) bool { return follows(name) == nil })
	for name := range store.Groups(s.Source.ID()) {
		if _, listed := groups[name]; !listed && follows(name) != nil {
			names = append(names, name) // asking tells a deleted group from one that we may not see
		}
	}
	commits := make([]kafka.Commits, len(names))
	var group errgroup.Group
	group.SetLimit(parallelGroups)
	for i, name := range names {
		group.Go(func() (err error) {
			commits[i], err = s.Source.GroupCommits(ctx, name)
			if _, listed := groups[name]; !listed && kafka.Classify(err) == kafka.Denied {
				return nil // its ACL may have been deleted with it, so its saved offsets just stay
			}
			return err
		})
	}
	unread := group.Wait()

	// Only after the offsets were read, so that none that was committed after a failover is saved.
	if err := store.CatchUp(ctx); err != nil {
		return err
	}
	lanes = slices.DeleteFunc(slices.Clone(lanes), store.Promoted)
	saved := store.Groups(s.Source.ID())
	unchanged := sync.OnceValue(func() map[claim.Lane]bool { return s.unchangedTopics(ctx, store, lanes) })
	claimed := claimedPartitions(store, s.Source.ID())
	for i, name := range names {
		group := saved[name]
		merged := merge(group, commits[i], lanes, follows(name), inbound)
		if merged != nil {
			group = *merged
		}

		deleted := deletedOn(group, commits[i], lanes, follows(name))
		deleted = slices.DeleteFunc(deleted, func(lane claim.Lane) bool { return !unchanged()[lane] })
		deleted = append(deleted, forgottenOf(group, claimed)...)
		if merged != nil || len(deleted) > 0 {
			store.SaveGroup(s.Source.ID(), name, without(group, deleted))
		}
	}
	return unread
}

// inboundMaps gives the maps of the lanes that write to the source under unchanged
// names, by partition and by the id of the cluster that they read.
func (s *Sync) inboundMaps(ctx context.Context) (map[kafka.TopicPartition]map[string]offsetmap.Map, error) {
	store, err := s.Inbound(ctx)
	if store == nil || err != nil {
		return nil, err
	}

	all := map[kafka.TopicPartition]map[string]offsetmap.Map{}
	for lane := range store.Lanes() {
		history := store.History(lane)
		if lane.Topic != lane.TargetTopic || history.Current() == nil {
			continue
		}
		if all[lane.Target()] == nil {
			all[lane.Target()] = map[string]offsetmap.Map{}
		}
		all[lane.Target()][lane.Source] = history.StoredMap()
	}
	return all, nil
}

// merge gives a group with the offsets on the lanes laid over it, or nil if that
// changes nothing. Offsets on other lanes, such as promoted ones, stay as they are.
func merge(saved state.Group, commits kafka.Commits, lanes []claim.Lane, follows func(claim.Lane) bool,
	inbound map[kafka.TopicPartition]map[string]offsetmap.Map,
) *state.Group {
	merged := state.Group{
		Time:        time.Now().UTC(),
		Commits:     map[string]map[int32]int64{},
		Origins:     map[string]map[string]int64{},
		Checkpoints: saved.Checkpoints,
	}
	maps.Copy(merged.Origins, saved.Origins)
	for topic, partitions := range saved.Commits {
		merged.Commits[topic] = maps.Clone(partitions)
	}

	changed := false
	for _, lane := range lanes {
		offset, committed := commits[lane.From()]
		if !committed || !follows(lane) {
			continue
		}
		origins := unreadOnOrigins(inbound[lane.From()], offset)
		old, known := merged.Commits[lane.Topic][lane.Partition]
		if known && old == offset && maps.Equal(origins, merged.Origins[lane.From().String()]) {
			continue
		}

		changed = true
		if merged.Commits[lane.Topic] == nil {
			merged.Commits[lane.Topic] = map[int32]int64{}
		}
		merged.Commits[lane.Topic][lane.Partition] = offset
		if len(origins) > 0 {
			merged.Origins[lane.From().String()] = origins
		}
	}
	if !changed {
		return nil
	}
	return &merged
}

// unreadOnOrigins gives a source offset in the offsets of the clusters that mirror into the source.
func unreadOnOrigins(inbound map[string]offsetmap.Map, offset int64) map[string]int64 {
	origins := map[string]int64{}
	for origin, m := range inbound {
		if unread, current := m.Reverse(offset); current {
			origins[origin] = unread
		}
	}
	return origins
}
