package topics

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"mirrord/internal/kafka"
	"mirrord/internal/pause"
	"mirrord/mirror/internal/lane"
)

// aclRounds spaces out the reading of all ACLs: a minute by default.
const aclRounds = 12

// SyncACLs copies ACLs, for the mirrors that ask for that, until ctx ends.
func (k *Keeper) SyncACLs(ctx context.Context) {
	var last time.Time
	topics := 0
	for pause.For(ctx, k.Refresh) {
		names := map[string][]string{}
		for _, l := range k.Lanes.All() {
			if l.Mirror.SyncACLs && l.Phase() == lane.Delivering && !slices.Contains(names[l.From.Topic], l.To.Topic) {
				names[l.From.Topic] = append(names[l.From.Topic], l.To.Topic)
			}
		}

		due := len(names) != topics || time.Since(last) >= aclRounds*k.Refresh
		if len(names) == 0 || !due {
			continue
		}
		topics = len(names)
		last = time.Now()
		k.notices.Track(ctx, "acls", k.copyACLs(ctx, names), "cannot sync ACLs", "ACLs are synced again")
	}
}

// copyACLs gives target topics the literal bindings of their sources. names has the
// target topics by source topic. Nothing is removed.
func (k *Keeper) copyACLs(ctx context.Context, names map[string][]string) error {
	source := k.Source.Kafka()
	theirs, err := source.TopicACLs(ctx)
	if kafka.Is(err, kafka.ErrSecurityDisabled) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("read the ACLs of %s: %w; grant Describe on the cluster", source, err)
	}

	wanted := copiesOf(theirs, names)
	if len(wanted) == 0 {
		return nil
	}
	if err := k.createMissing(ctx, wanted); err != nil {
		return fmt.Errorf("copy ACLs to %s: %w; it needs an authorizer, and Alter on the cluster", k.Cluster, err)
	}
	return nil
}

// copiesOf gives the target's bindings for the source's. Nobody gets to write to a copy.
func copiesOf(acls []kafka.ACL, names map[string][]string) map[kafka.ACL]bool {
	copies := map[kafka.ACL]bool{}
	for _, acl := range acls {
		if acl.Allow && acl.Operation == kafka.OpWrite {
			continue
		}
		if acl.Allow && acl.Operation == kafka.OpAll {
			acl.Operation = kafka.OpRead
		}
		for _, name := range names[acl.Topic] {
			copied := acl
			copied.Topic = name
			copies[copied] = true
		}
	}
	return copies
}

func (k *Keeper) createMissing(ctx context.Context, wanted map[kafka.ACL]bool) error {
	existing, err := k.Cluster.TopicACLs(ctx)
	if err != nil {
		return err
	}
	for _, acl := range existing {
		delete(wanted, acl)
	}
	if len(wanted) == 0 {
		return nil
	}

	if err := k.Cluster.CreateACLs(ctx, slices.Collect(maps.Keys(wanted))); err != nil {
		return err
	}
	k.Log.Info("copied ACLs to the target", "bindings", len(wanted))
	return nil
}
