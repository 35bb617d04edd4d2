// Package topics makes sure that a target topic can take a source topic's records.
package topics

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"sync"

	"mirrord/config"
	"mirrord/internal/coalesce"
	"mirrord/internal/kafka"
	"mirrord/internal/notice"
	"mirrord/internal/status"
	"mirrord/mirror/internal/state"
)

const (
	timestampType     = "message.timestamp.type"
	defaultBatchLimit = 1048588
)

// Want is a target topic as the source would have it.
type Want struct {
	Name       string
	Partitions int32
	Settings   map[string]string // nil if the source's are not known
	Forced     map[string]string // from the topic's class; these are kept so
	Mirror     *config.Mirror
	// Keyed says that any partition count will do.
	Keyed bool
}

// Fault is a state of a topic that only a person can mend.
type Fault struct {
	Cause  error
	Remedy string
}

func (f *Fault) Error() string { return f.Cause.Error() }
func (f *Fault) Unwrap() error { return f.Cause }

// Limits is what a target topic accepts.
type Limits struct {
	BatchBytes int
	MinInSync  int
	Err        error
	Unfit      bool // Err says why no partition of it may be written to
}

// Keeper looks after the topics that one link writes to.
type Keeper struct {
	cluster *kafka.Cluster
	memory  Memory
	log     *slog.Logger
	notices *notice.Logger
	ensure  *coalesce.Batch[Want, map[string]Limits]

	mu     sync.Mutex
	limits map[string]Limits
	drift  map[string][]status.Drift
}

// NewKeeper makes a keeper for a target.
func NewKeeper(cluster *kafka.Cluster, memory Memory, log *slog.Logger) *Keeper {
	k := &Keeper{cluster: cluster, memory: memory, drift: map[string][]status.Drift{}, log: log, notices: notice.NewLogger(log), limits: map[string]Limits{}}
	k.ensure = coalesce.NewBatch(k.ensureAll)
	return k
}

// Ensure creates or grows a topic as needed, and reads its limits afresh.
func (k *Keeper) Ensure(ctx context.Context, want Want) Limits {
	all, err := k.ensure.Do(ctx, want)
	if err != nil {
		return Limits{Err: err}
	}
	return all[want.Name]
}

// Known gives a topic's limits as they were last read.
func (k *Keeper) Known(name string) (Limits, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	limits, ok := k.limits[name]
	return limits, ok
}

func (k *Keeper) ensureAll(ctx context.Context, wants []Want) map[string]Limits {
	failures := map[string]error{}
	unique := map[string]Want{}
	for _, want := range wants {
		unique[want.Name] = want
	}
	if k.shape(ctx, unique, failures) {
		_, _ = k.cluster.Refresh(ctx) // a topic that it does not show yet fails its lanes' next step
	}
	maps.DeleteFunc(unique, func(name string, _ Want) bool {
		return failures[name] != nil && k.cluster.Metadata().Topics[name] == nil
	})
	all := k.Review(ctx, slices.Collect(maps.Values(unique)))
	for name, err := range failures {
		if !all[name].Unfit {
			all[name] = Limits{BatchBytes: all[name].BatchBytes, Err: err}
		}
	}
	return all
}

// shape creates and grows topics, and reports whether it changed anything.
func (k *Keeper) shape(ctx context.Context, wants map[string]Want, failures map[string]error) (changed bool) {
	var missing []kafka.NewTopic
	for name, want := range wants {
		switch topic := k.cluster.Metadata().Topics[name]; {
		case topic == nil && want.Settings == nil:
			failures[name] = &Fault{fmt.Errorf("topic %s is missing on the target and the source's settings are not known", name),
				"grant DescribeConfigs on the source topic, or create the target topic"}
		case topic == nil:
			missing = append(missing, want.New())
		case len(topic.Leaders) < int(want.Partitions) && !want.Keyed:
			changed = true
			if err := k.cluster.Grow(ctx, name, want.Partitions); err == nil {
				k.log.Info("added partitions to a target topic", "target_topic", name, "partitions", want.Partitions)
			} else {
				failures[name] = refusal(err, fmt.Sprintf("grow topic %s to %d partitions", name, want.Partitions), "grant Alter on it, or add the partitions")
			}
		}
	}
	refused := k.cluster.CreateTopics(ctx, missing)
	for _, topic := range missing {
		if kafka.Is(refused[topic.Name], kafka.ErrInvalidConfig) {
			refused[topic.Name] = k.createKnown(ctx, topic, wants[topic.Name].Forced)
		}
		if err := refused[topic.Name]; err != nil {
			failures[topic.Name] = refusal(err, "create topic "+topic.Name, "grant Create on it, or create it")
		} else if _, known := k.Known(topic.Name); !known {
			k.log.Info("created a target topic", "target_topic", topic.Name, "partitions", topic.Partitions)
		}
	}
	return changed || len(missing) > 0
}

func refusal(err error, action, remedy string) error {
	err = fmt.Errorf("%s on the target: %w", action, err)
	if !kafka.Classify(err).Retriable() {
		return &Fault{err, remedy}
	}
	return err
}

// createKnown leaves out the settings that the target's release does not have.
func (k *Keeper) createKnown(ctx context.Context, topic kafka.NewTopic, forced map[string]string) error {
	known := k.cluster.TopicSettings(ctx, []string{state.Topic})[state.Topic]
	maps.DeleteFunc(topic.Settings, func(name, _ string) bool {
		_, has := known.Effective[name]
		return known.Err == nil && !has && forced[name] == ""
	})
	return k.cluster.CreateTopics(ctx, []kafka.NewTopic{topic})[topic.Name]
}

// Review reads the limits of existing topics, after aligning their settings.
func (k *Keeper) Review(ctx context.Context, wants []Want) map[string]Limits {
	names := make([]string, len(wants))
	for i, want := range wants {
		names[i] = want.Name
	}
	described := k.cluster.TopicSettings(ctx, names)
	for _, want := range wants {
		k.align(ctx, want, described[want.Name])
	}
	all := make(map[string]Limits, len(wants))
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, want := range wants {
		settings := described[want.Name]
		if settings.Err != nil && !kafka.Is(settings.Err, kafka.ErrTopicAuthorizationFailed) {
			all[want.Name] = Limits{Err: fmt.Errorf("describe topic %s on the target: %w", want.Name, settings.Err)}
			continue
		}
		all[want.Name] = limitsOf(want.Name, settings)
		k.limits[want.Name] = all[want.Name]
	}
	return all
}

func limitsOf(name string, settings kafka.Settings) Limits {
	limits := Limits{BatchBytes: defaultBatchLimit}
	if n, err := strconv.Atoi(settings.Effective["max.message.bytes"]); err == nil {
		limits.BatchBytes = n
	}
	if n, err := strconv.Atoi(settings.Effective["segment.bytes"]); err == nil {
		limits.BatchBytes = min(limits.BatchBytes, n)
	}
	limits.MinInSync, _ = strconv.Atoi(settings.Effective["min.insync.replicas"])
	if settings.Effective[timestampType] == "LogAppendTime" {
		limits.Unfit = true
		limits.Err = &Fault{fmt.Errorf("target topic %s would replace every record's timestamp", name), "set " + timestampType + "=CreateTime on it"}
	}
	return limits
}
