package topics

// ACL sync. Nobody may come to read a copy who cannot read its source, at any moment.

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"mirrord/internal/kafka"
	"mirrord/internal/pause"
	"mirrord/mirror/internal/state"
)

// aclRounds spaces out the reading of all ACLs: a minute by default.
const aclRounds = 12

// Why ACL sync can do nothing.
var (
	ErrNoSourceACLs = errors.New("sync_acls has no effect, since the source has no authorizer")
	ErrNoTargetACLs = errors.New("the target has no authorizer, so anyone can read the copies; set authorizer.class.name on its brokers")
)

// SyncACLs copies ACLs, for the mirrors that ask for that, until ctx ends.
func (k *Keeper) SyncACLs(ctx context.Context) {
	var last time.Time
	topics := 0
	for pause.For(ctx, k.Refresh) {
		names := k.guardedTopics()
		due := len(names) != topics || time.Since(last) >= aclRounds*k.Refresh
		if !due || k.Source.Contact().Err != nil {
			continue
		}
		topics = len(names)

		err := k.copyACLs(ctx, names)
		last = time.Now()
		if kafka.Classify(err).Retriable() {
			last = time.Time{}
		}
		k.notices.Track(ctx, "acls", err, "cannot sync ACLs", "ACLs are synced again")
		k.mu.Lock()
		k.aclErr = err
		k.mu.Unlock()
	}
}

// guardedTopics gives the target topics by source topic. In a fleet each belongs to the daemon
// with its first partition. The copy of a topic that the source no longer lists stays as it is.
func (k *Keeper) guardedTopics() map[string][]string {
	names := map[string][]string{}
	for _, l := range k.Lanes.All() {
		if !l.Mirror.SyncACLs || l.From.Partition > 0 || !l.Phase().HasClaim() {
			continue
		}
		if k.Source.Kafka().Metadata().Topics[l.From.Topic] != nil {
			names[l.From.Topic] = append(names[l.From.Topic], l.To.Topic)
		}
	}
	return names
}

func (k *Keeper) copyACLs(ctx context.Context, names map[string][]string) error {
	if len(names) == 0 && len(k.forgottenCopies()) == 0 {
		return nil
	}
	source := k.Source.Kafka()
	theirs, err := source.TopicACLs(ctx)
	if err != nil {
		return aclFailure(err, "read the ACLs of "+source.Name, ErrNoSourceACLs, "Describe")
	}
	existing, err := k.Cluster.TopicACLs(ctx)
	if err != nil {
		return aclFailure(err, "read the ACLs of "+k.Cluster.Name, ErrNoTargetACLs, "Alter")
	}

	store := k.Target.Session().Store
	if err := store.Sync(ctx); err != nil {
		return err
	}
	copies := k.forgottenCopies()
	for _, some := range names {
		copies = append(copies, some...)
	}
	var ours []kafka.ACL
	for _, name := range copies {
		ours = slices.AppendSeq(ours, maps.Values(state.CopiedACLs.All(store, source.ID(), name)))
	}

	missing, obsolete := aclChanges(copiesOf(theirs, names), existing, ours)
	if err := k.changeACLs(ctx, store, missing, obsolete); err != nil {
		return aclFailure(err, "change the ACLs of "+k.Cluster.Name, ErrNoTargetACLs, "Alter")
	}
	return nil
}

func aclFailure(err error, action string, noAuthorizer error, needed string) error {
	switch {
	case kafka.Is(err, kafka.ErrSecurityDisabled):
		return noAuthorizer
	case kafka.Is(err, kafka.ErrClusterAuthorizationFailed):
		return fmt.Errorf("%s: %w; grant %s on the cluster", action, err, needed)
	default:
		return fmt.Errorf("%s: %w", action, err)
	}
}

// copiesOf gives the target's bindings for the source's. Each names one copy, so that a prefix or
// a wildcard reaches no other topic of the target.
func copiesOf(acls []kafka.ACL, names map[string][]string) map[kafka.ACL]bool {
	applying := map[string][]kafka.ACL{}
	for _, acl := range acls {
		if !isBroad(acl) {
			applying[acl.Topic] = append(applying[acl.Topic], acl)
			continue
		}
		for topic := range names {
			if acl.AppliesTo(topic) {
				applying[topic] = append(applying[topic], acl)
			}
		}
	}

	copies := map[kafka.ACL]bool{}
	for topic, targetTopics := range names {
		for _, acl := range forACopy(applying[topic]) {
			acl.Prefixed = false
			for _, name := range targetTopics {
				acl.Topic = name
				copies[acl] = true
			}
		}
	}
	return copies
}

func isBroad(acl kafka.ACL) bool { return acl.Prefixed || acl.Topic == "*" }

// forACopy picks among the ACLs that apply to one topic. Nobody gets to write to a copy.
func forACopy(acls []kafka.ACL) []kafka.ACL {
	administers := func(acl kafka.ACL) bool {
		return !slices.Contains([]kafka.Operation{kafka.OpAll, kafka.OpRead, kafka.OpDescribe, kafka.OpWrite}, acl.Operation)
	}
	grantsAdministration := slices.ContainsFunc(acls, func(acl kafka.ACL) bool { return acl.Allow && administers(acl) })

	var picked []kafka.ACL
	for _, acl := range acls {
		limitsNoGrant := acl.Operation == kafka.OpWrite || administers(acl) && !grantsAdministration
		switch {
		case acl.Allow && acl.Operation == kafka.OpWrite:
			continue
		case acl.Allow && acl.Operation == kafka.OpAll:
			acl.Operation = kafka.OpRead
		case !acl.Allow && isBroad(acl) && limitsNoGrant:
			continue // it could only lock the mirror out
		}
		picked = append(picked, acl)
	}
	return picked
}

// aclChanges removes only what is ours. A binding that someone else has made never becomes that.
func aclChanges(wanted map[kafka.ACL]bool, existing, ours []kafka.ACL) (missing, obsolete []kafka.ACL) {
	exists := map[kafka.ACL]bool{}
	for _, acl := range existing {
		exists[acl] = true
	}
	for acl := range wanted {
		if !exists[acl] {
			missing = append(missing, acl)
		}
	}
	return missing, slices.DeleteFunc(slices.Clone(ours), func(acl kafka.ACL) bool { return wanted[acl] })
}

// changeACLs narrows access before it widens any, and stops at a failure. A binding is noted
// before it is created and until it is deleted, so that no crash can leave one behind.
func (k *Keeper) changeACLs(ctx context.Context, store *state.Store, missing, obsolete []kafka.ACL) error {
	if len(missing) == 0 && len(obsolete) == 0 {
		return nil
	}
	note := func(acl kafka.ACL, value *kafka.ACL) {
		item := fmt.Sprint(acl.Allow, " ", int(acl.Operation), " ", acl.Host, " ", acl.Principal)
		state.CopiedACLs.Put(store, k.Source.Kafka().ID(), acl.Topic, item, value)
	}
	for _, acl := range missing {
		note(acl, &acl)
	}
	if err := store.Flush(ctx); err != nil {
		return err
	}

	newGrants, newDenials := byPermission(missing)
	oldGrants, oldDenials := byPermission(obsolete)
	if err := k.Cluster.DeleteACLs(ctx, oldGrants); err != nil {
		return err
	}
	if err := k.Cluster.CreateACLs(ctx, newDenials); err != nil {
		return err
	}
	if err := k.Cluster.CreateACLs(ctx, newGrants); err != nil {
		return err
	}
	if err := k.Cluster.DeleteACLs(ctx, oldDenials); err != nil {
		return err
	}

	for _, acl := range obsolete {
		note(acl, nil)
	}
	k.Log.Info("copied ACLs to the target", "bindings", len(missing), "removed", len(obsolete))
	return nil
}

func byPermission(acls []kafka.ACL) (grants, denials []kafka.ACL) {
	for _, acl := range acls {
		if acl.Allow {
			grants = append(grants, acl)
		} else {
			denials = append(denials, acl)
		}
	}
	return grants, denials
}
