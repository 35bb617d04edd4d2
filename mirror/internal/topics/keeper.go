// Package topics makes sure that a target topic can take a source topic's records.
package topics

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/IBM/sarama"

	"mirrord/internal/coalesce"
	"mirrord/internal/kafka"
	"mirrord/internal/notice"
)

const (
	timestampType     = "message.timestamp.type"
	defaultBatchLimit = 1048588
)

// local lists the settings that belong to a cluster and are never copied. They
// are the ones that MirrorMaker 2 leaves out, and two about old message formats,
// which we do not write and Kafka 4 does not know.
var local = []string{
	"follower.replication.throttled.replicas", "leader.replication.throttled.replicas",
	"message.timestamp.difference.max.ms", timestampType, "unclean.leader.election.enable", "min.insync.replicas",
	"message.format.version", "message.downconversion.enable",
}

// Want is a target topic as the source would have it.
type Want struct {
	Name       string
	Partitions int32
	Settings   map[string]string // nil if the source's are not known
	Forced     map[string]string // from the topic's class; these are kept so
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
	log     *slog.Logger
	board   *notice.Board
	ensure  *coalesce.Batch[Want, map[string]Limits]

	mu     sync.Mutex
	limits map[string]Limits
}

// NewKeeper makes a keeper for a target.
func NewKeeper(cluster *kafka.Cluster, log *slog.Logger) *Keeper {
	k := &Keeper{cluster: cluster, log: log, board: notice.NewBoard(log), limits: map[string]Limits{}}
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
			settings := copied(want.Settings)
			settings[timestampType] = "CreateTime"
			maps.Copy(settings, want.Forced)
			missing = append(missing, kafka.NewTopic{Name: name, Partitions: want.Partitions, Settings: settings})
		case len(topic.Leaders) < int(want.Partitions):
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
	if kafka.Is(err, sarama.ErrTopicAuthorizationFailed, sarama.ErrClusterAuthorizationFailed, sarama.ErrInvalidConfig,
		sarama.ErrPolicyViolation, sarama.ErrInvalidTopic, sarama.ErrInvalidReplicationFactor) {
		return &Fault{err, remedy}
	}
	return err
}

func copied(settings map[string]string) map[string]string {
	kept := maps.Clone(settings)
	for _, name := range local {
		delete(kept, name)
	}
	return kept
}

// Review reads the limits of existing topics, and logs settings that differ
// from the source's.
func (k *Keeper) Review(ctx context.Context, wants []Want) map[string]Limits {
	names := make([]string, len(wants))
	for i, want := range wants {
		names[i] = want.Name
	}
	described := k.cluster.TopicSettings(ctx, names)
	for _, want := range wants {
		k.force(ctx, want, described[want.Name])
	}
	all := make(map[string]Limits, len(wants))
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, want := range wants {
		settings := described[want.Name]
		if settings.Err != nil && !kafka.Is(settings.Err, sarama.ErrTopicAuthorizationFailed) {
			all[want.Name] = Limits{Err: fmt.Errorf("describe topic %s on the target: %w", want.Name, settings.Err)}
			continue
		}
		all[want.Name] = limitsOf(want.Name, settings)
		k.limits[want.Name] = all[want.Name]
		k.listDrift(want, settings)
	}
	return all
}

// force gives a topic the settings that its class demands.
func (k *Keeper) force(ctx context.Context, want Want, settings kafka.Settings) {
	changes := maps.Clone(want.Forced)
	maps.DeleteFunc(changes, func(name, value string) bool { return settings.Err != nil || settings.Effective[name] == value })
	if len(changes) == 0 {
		return
	}
	err := k.cluster.Configure(ctx, want.Name, changes)
	k.board.Track(ctx, "force "+want.Name, err, "cannot apply a class's target_configs", "a class's target_configs are applied", slog.String("target_topic", want.Name))
	if err == nil {
		maps.Copy(settings.Effective, changes)
	}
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

func (k *Keeper) listDrift(want Want, settings kafka.Settings) {
	var drift []string
	source := copied(want.Settings)
	for _, name := range slices.Sorted(maps.Keys(source)) {
		if value, ok := settings.Effective[name]; ok && value != source[name] && want.Forced[name] == "" {
			drift = append(drift, fmt.Sprintf("%s is %s on the source and %s on the target", name, source[name], value))
		}
	}
	if topic := slog.String("target_topic", want.Name); len(drift) == 0 {
		k.board.Clear(want.Name, "a target topic's settings match the source's again", topic)
	} else {
		k.board.Post(want.Name, slog.LevelWarn, "a target topic's settings differ from the source's", strings.Join(drift, "; "), topic)
	}
}
