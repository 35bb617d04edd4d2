package drain

// Topic settings and ACLs.

import (
	"context"
	"slices"
	"time"

	"mirrord/config"
	"mirrord/internal/pause"
	"mirrord/internal/status"
	"mirrord/mirror/internal/state"
)

// aclRounds spaces out the reading of all ACLs: a minute by default.
const aclRounds = 12

// Copied implements topics.Memory.
func (k *Link) Copied(topic string) map[string]string {
	return state.Copied.All(k.session.Load().store, k.Source.Kafka().ID(), topic)["copied"]
}

// SetCopied implements topics.Memory.
func (k *Link) SetCopied(topic string, settings map[string]string) {
	state.Copied.Put(k.session.Load().store, k.Source.Kafka().ID(), topic, "copied", &settings)
}

// Drift lists the settings on which target topics differ from their sources.
// It leaves out those that other daemons carry, since we no longer look at them.
func (k *Link) Drift() []status.Drift {
	drift, carried := k.keeper.Drift(), map[string]bool{}
	if k.fleet == nil || len(drift) == 0 {
		return drift
	}
	for _, l := range k.allLanes() {
		carried[l.target.Topic] = carried[l.target.Topic] || !l.snapshot().dormant
	}
	return slices.DeleteFunc(drift, func(d status.Drift) bool { return !carried[d.TargetTopic] })
}

func (k *Link) syncACLs(ctx context.Context) {
	if !slices.ContainsFunc(k.Mirrors, func(m *config.Mirror) bool { return m.SyncACLs }) {
		return
	}
	var last time.Time
	for topics := 0; pause.For(ctx, k.refresh); {
		names := map[string][]string{}
		for _, l := range k.allLanes() {
			if l.mirror.SyncACLs && l.sender.Load() != nil && !slices.Contains(names[l.source.Topic], l.target.Topic) {
				names[l.source.Topic] = append(names[l.source.Topic], l.target.Topic)
			}
		}
		if len(names) > 0 && (len(names) != topics || time.Since(last) >= aclRounds*k.refresh) {
			topics, last = len(names), time.Now()
			k.notices.Track(ctx, "acls", k.keeper.SyncACLs(ctx, k.Source.Kafka(), names), "cannot sync ACLs", "ACLs are synced again")
		}
	}
}
