package topics

// Which of a source topic's settings its copy gets.

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"mirrord/config"
	"mirrord/internal/kafka"
	"mirrord/internal/status"
)

var (
	// usuallyLocal is what MirrorMaker 2 leaves out, unless it is told otherwise.
	usuallyLocal = []string{
		"follower.replication.throttled.replicas", "leader.replication.throttled.replicas",
		"message.timestamp.difference.max.ms", "unclean.leader.election.enable", "min.insync.replicas",
	}
	// alwaysLocal would change timestamps, or is about message formats that we do not write.
	alwaysLocal = []string{timestampType, "message.format.version", "message.downconversion.enable"}
)

// Memory keeps, for each target topic, the settings that were last copied to it.
type Memory interface {
	Copied(topic string) map[string]string
	SetCopied(topic string, settings map[string]string)
}

// copied is the source's settings that belong on the target too.
func (w Want) copied() map[string]string {
	kept := map[string]string{}
	for name, value := range w.Settings {
		excluded, _ := w.Mirror.ExcludeSettings.Match(name)
		if w.Mirror.ExcludeSettings == nil {
			excluded = slices.Contains(usuallyLocal, name)
		}
		if _, forced := w.Forced[name]; !excluded && !forced && !slices.Contains(alwaysLocal, name) {
			kept[name] = value
		}
	}
	return kept
}

// New describes the topic as it would be created.
func (w Want) New() kafka.NewTopic {
	settings := w.copied()
	settings[timestampType] = "CreateTime"
	maps.Copy(settings, w.Forced)
	return kafka.NewTopic{Name: w.Name, Partitions: w.Partitions, Replicas: w.Mirror.ReplicationFactor, Settings: settings}
}

// Changes gives what a topic's settings lack. last is what was copied before: any
// other value of the target's own is someone's choice, and stays.
func (w Want) Changes(has kafka.Settings, last map[string]string) map[string]string {
	changes := map[string]string{}
	for name, value := range w.copied() {
		own, chosen := has.Own[name]
		_, known := has.Effective[name]
		if mode := w.Mirror.SyncSettings; known && (mode == config.OverwriteSettings || mode == "" && (!chosen || own == last[name])) {
			changes[name] = value
		}
	}
	maps.Copy(changes, w.Forced)
	maps.DeleteFunc(changes, func(name, value string) bool { return has.Effective[name] == value })
	return changes
}

// align brings a topic's settings into line, and lists those that still differ.
func (k *Keeper) align(ctx context.Context, want Want, has kafka.Settings) {
	if has.Err != nil {
		return
	}
	last, topic := k.memory.Copied(want.Name), slog.String("target_topic", want.Name)
	if changes := want.Changes(has, last); len(changes) > 0 {
		err := k.cluster.Configure(ctx, want.Name, changes)
		k.notices.Track(ctx, "align "+want.Name, err, "cannot change a target topic's settings", "a target topic's settings can be changed again", topic)
		if err == nil {
			k.log.Info("changed a target topic's settings", topic, "settings", slices.Sorted(maps.Keys(changes)))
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
		k.memory.SetCopied(want.Name, agreed)
	}
	drift, lines := want.Drift(has, last), []string{}
	for i, d := range drift {
		drift[i].Target, lines = k.cluster.Name, append(lines, fmt.Sprintf("%s is %s on the source and %s on the target", d.Setting, d.OnSource, d.OnTarget))
	}
	if len(drift) == 0 {
		k.notices.Clear(want.Name, "a target topic's settings match the source's again", topic)
	} else {
		k.notices.Post(want.Name, slog.LevelWarn, "a target topic's settings differ from the source's", strings.Join(lines, "; "), topic)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.drift[want.Name] = drift
}

// Drift lists the source's settings that the target does not share, and those that
// were copied once and have since been removed on the source.
func (w Want) Drift(has kafka.Settings, last map[string]string) (drift []status.Drift) {
	source := w.copied()
	for name, value := range last {
		if _, still := w.Settings[name]; !still && w.Settings != nil && has.Own[name] == value && w.Forced[name] == "" {
			source[name] = "unset"
		}
	}
	for _, name := range slices.Sorted(maps.Keys(source)) {
		if value, known := has.Effective[name]; known && value != source[name] {
			drift = append(drift, status.Drift{TargetTopic: w.Name, Setting: name, OnSource: source[name], OnTarget: value})
		}
	}
	return drift
}

// Drift lists every topic's.
func (k *Keeper) Drift() (all []status.Drift) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, topic := range slices.Sorted(maps.Keys(k.drift)) {
		all = append(all, k.drift[topic]...)
	}
	return all
}
