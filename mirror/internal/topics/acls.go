package topics

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"mirrord/internal/kafka"
)

// SyncACLs gives target topics the literal bindings of their sources. names has the
// target topics by source topic. Nobody gets to write to a copy, and nothing is removed.
func (k *Keeper) SyncACLs(ctx context.Context, source *kafka.Cluster, names map[string][]string) error {
	theirs, err := source.TopicACLs(ctx)
	if kafka.Is(err, kafka.ErrSecurityDisabled) {
		return nil
	} else if err != nil {
		return fmt.Errorf("read the ACLs of %s: %w; grant Describe on the cluster", source.Name, err)
	}
	wanted := map[kafka.ACL]bool{}
	for _, acl := range theirs {
		if acl.Allow && acl.Operation == kafka.OpWrite {
			continue
		}
		if acl.Allow && acl.Operation == kafka.OpAll {
			acl.Operation = kafka.OpRead
		}
		for _, name := range names[acl.Topic] {
			copied := acl
			copied.Topic = name
			wanted[copied] = true
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	ours, err := k.cluster.TopicACLs(ctx)
	for _, acl := range ours {
		delete(wanted, acl)
	}
	if err == nil && len(wanted) > 0 {
		if err = k.cluster.CreateACLs(ctx, slices.Collect(maps.Keys(wanted))); err == nil {
			k.log.Info("copied ACLs to the target", "bindings", len(wanted))
		}
	}
	if err != nil {
		return fmt.Errorf("copy ACLs to %s: %w; it needs an authorizer, and Alter on the cluster", k.cluster.Name, err)
	}
	return nil
}
