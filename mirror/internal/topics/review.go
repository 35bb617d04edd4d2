package topics

// Topic config sync, and what the configs allow.

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"

	"mirrord/internal/kafka"
	"mirrord/internal/pause"
	"mirrord/internal/status"
	"mirrord/mirror/internal/lane"
	"mirrord/mirror/internal/state"
)

const (
	defaultBatchLimit = 1048588
	copiedItem        = "copied"
)

// SyncConfigs reviews the topics of the delivering lanes until ctx ends.
func (k *Keeper) SyncConfigs(ctx context.Context) {
	for round := 1; pause.For(ctx, k.Tick); round++ {
		lanes := slices.DeleteFunc(slices.Clone(k.Lanes.InTurn(round)), func(l *lane.Lane) bool { return l.Phase() != lane.Delivering })
		wants := map[string]Want{}
		for _, l := range lanes {
			if wants[l.To.Topic].Partitions <= l.From.Partition {
				wants[l.To.Topic] = k.want(l)
			}
		}

		limits := k.review(ctx, slices.Collect(maps.Values(wants)))
		for _, l := range lanes {
			if limits[l.To.Topic].Unfit {
				l.Recheck()
			}
		}
	}
}

// review reads the limits of existing topics, after aligning their configs.
func (k *Keeper) review(ctx context.Context, wants []Want) map[string]lane.Limits {
	names := make([]string, len(wants))
	for i, want := range wants {
		names[i] = want.Name
	}
	described := k.Cluster.TopicSettings(ctx, names)
	for _, want := range wants {
		if described[want.Name].Err == nil {
			k.align(ctx, want, described[want.Name])
		}
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	all := make(map[string]lane.Limits, len(wants))
	for _, name := range names {
		// Without the ACL to describe them, Kafka's defaults are assumed.
		configs := described[name]
		if configs.Err != nil && !kafka.Is(configs.Err, kafka.ErrTopicAuthorizationFailed) {
			all[name] = lane.Limits{Err: fmt.Errorf("describe topic %s on the target: %w", name, configs.Err)}
			continue
		}
		all[name] = LimitsOf(name, configs)
		k.limits[name] = all[name]
	}
	return all
}

// LimitsOf gives what a topic with the given configs accepts.
func LimitsOf(name string, configs kafka.Settings) lane.Limits {
	limits := lane.Limits{BatchBytes: defaultBatchLimit}
	if n, err := strconv.Atoi(configs.Effective["max.message.bytes"]); err == nil {
		limits.BatchBytes = n
	}
	if n, err := strconv.Atoi(configs.Effective["segment.bytes"]); err == nil {
		limits.BatchBytes = min(limits.BatchBytes, n)
	}
	limits.MinInSync, _ = strconv.Atoi(configs.Effective["min.insync.replicas"])

	if configs.Effective[timestampType] == "LogAppendTime" {
		cause := fmt.Errorf("target topic %s would replace every record's timestamp", name)
		limits.Err = lane.Blocked(cause, "set "+timestampType+"=CreateTime on it")
		limits.Unfit = true
	}
	return limits
}

// align brings a topic's configs into line, and lists those that still differ.
func (k *Keeper) align(ctx context.Context, want Want, has kafka.Settings) {
	store := k.Target.Session().Store
	sourceID := k.Source.Kafka().ID()
	last := state.CopiedConfigs.All(store, sourceID, want.Name)[copiedItem]

	if changes := want.Changes(has, last); len(changes) > 0 {
		topic := slog.String("target_topic", want.Name)
		err := k.Cluster.Configure(ctx, want.Name, changes)
		k.notices.Track(ctx, "align "+want.Name, err, "cannot change a target topic's configs", "a target topic's configs can be changed again", topic)
		if err == nil {
			k.Log.Info("changed a target topic's configs", topic, "settings", slices.Sorted(maps.Keys(changes)))
			maps.Copy(has.Effective, changes)
		}
	}

	agreed := map[string]string{}
	maps.Copy(agreed, last)
	for name, value := range want.copied() {
		if has.Effective[name] == value {
			agreed[name] = value
		}
	}
	if !maps.Equal(agreed, last) {
		state.CopiedConfigs.Put(store, sourceID, want.Name, copiedItem, &agreed)
	}

	k.showDrift(want.Name, want.Drift(has, last))
}

func (k *Keeper) showDrift(name string, drift []status.Drift) {
	var lines []string
	for i, d := range drift {
		drift[i].Target = k.Cluster.Name
		lines = append(lines, fmt.Sprintf("%s is %s on the source and %s on the target", d.Setting, d.OnSource, d.OnTarget))
	}

	topic := slog.String("target_topic", name)
	if len(drift) == 0 {
		k.notices.Clear(name, "a target topic's configs match the source's again", topic)
	} else {
		k.notices.Post(name, slog.LevelWarn, "a target topic's configs differ from the source's", strings.Join(lines, "; "), topic)
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	k.drift[name] = drift
}

// Drift lists the configs on which target topics differ from their sources. It leaves out
// the topics that no lane of this daemon writes to any more, since nobody looks at them.
func (k *Keeper) Drift() []status.Drift {
	var all []status.Drift
	k.mu.Lock()
	for _, topic := range slices.Sorted(maps.Keys(k.drift)) {
		all = append(all, k.drift[topic]...)
	}
	k.mu.Unlock()
	if len(all) == 0 {
		return nil
	}

	ours := map[string]bool{}
	for _, l := range k.Lanes.All() {
		ours[l.To.Topic] = ours[l.To.Topic] || l.Phase() != lane.OwnedElsewhere
	}
	return slices.DeleteFunc(all, func(d status.Drift) bool { return !ours[d.TargetTopic] })
}
