package preflight

// A target topic's limits beside its source's.

import (
	"context"
	"fmt"
	"maps"
	"math"
	"strconv"
	"strings"

	"mirrord/config"
	"mirrord/internal/kafka"
	"mirrord/mirror/internal/topics"
)

func (f *flow) compare(ctx context.Context, topic string, want topics.Want, source, target kafka.Settings) {
	partitions := int32(len(f.target.Metadata().Partitions(want.Name)))
	if source.Err != nil {
		f.find(partitions > 0, kindACL, topic, fmt.Sprintf("its settings cannot be read on %s; grant DescribeConfigs (%v)", f.source.Name, source.Err))
		return
	}
	if partitions == 0 {
		target = f.tryCreating(ctx, want.New())
	} else if f.comparePartitions(ctx, want, partitions); target.Err != nil {
		f.find(true, kindACL, want.Name, "its limits cannot be read on "+f.targetName+"; grant DescribeConfigs")
	} else {
		maps.Copy(target.Effective, want.Changes(target, nil))
		for _, d := range want.Drift(target, nil) {
			f.find(true, "drift", want.Name, fmt.Sprintf("%s is %s on the source and %s on the target", d.Setting, d.OnSource, d.OnTarget))
		}
	}
	if target.Err == nil {
		f.compareLimits(want.Name, source.Effective, target.Effective)
	}
}

func (f *flow) comparePartitions(ctx context.Context, want topics.Want, has int32) {
	counts := fmt.Sprintf("it has %d partitions and its source %d", has, want.Partitions)
	switch {
	case has == want.Partitions:
	case f.mirror.Partitioning == config.ByKeyIfNeeded:
		f.find(true, "partitions", want.Name, counts+", so unless it was mirrored before, records are placed by key, at least once")
	case f.mirror.Partitioning == config.ByKey:
	case has < want.Partitions:
		f.find(true, "partitions", want.Name, counts+", so it will be grown")
		f.demand(ctx, f.target, []string{want.Name}, false, kafka.OpAlter)
	default:
		f.find(true, "partitions", want.Name, counts+", so some stay empty and producers there place keys elsewhere")
	}
}

// limit reads a setting in which -1, or no value, means none.
func limit(settings map[string]string, name string) int64 {
	if n, err := strconv.ParseInt(settings[name], 10, 64); err == nil && n >= 0 {
		return n
	}
	return math.MaxInt64
}

func (f *flow) compareLimits(topic string, source, target map[string]string) {
	warn := func(kind, name string, bound int64, effect string) {
		if limit(target, name) < bound {
			f.find(true, kind, topic, fmt.Sprintf("%s is %s on %s, so %s", name, target[name], f.targetName, effect))
		}
	}
	warn("size", "max.message.bytes", min(limit(source, "max.message.bytes"), math.MaxInt32), "a record of up to the source's "+source["max.message.bytes"]+" bytes can block its partition")
	if target["message.timestamp.type"] == "LogAppendTime" {
		f.find(false, "timestamp", topic, "it would replace every record's timestamp; set message.timestamp.type=CreateTime on it")
	}
	oldest := limit(source, "retention.ms")
	if !strings.Contains(source["cleanup.policy"], "delete") {
		oldest = math.MaxInt64
	}
	for _, name := range []string{"message.timestamp.before.max.ms", "message.timestamp.difference.max.ms"} {
		warn("timestamp", name, oldest, "an older record, which the source may hold, blocks its partition")
	}
	if ahead := "message.timestamp.after.max.ms"; source[ahead] != "" {
		warn("timestamp", ahead, limit(source, ahead), "a record from a fast clock, which the source accepts, blocks its partition")
	}
	if strings.Contains(target["cleanup.policy"], "delete") {
		warn("retention", "retention.ms", oldest, "records that the source still holds can expire on arrival")
		warn("retention", "retention.bytes", limit(source, "retention.bytes"), "it keeps less than the source")
	}
}
