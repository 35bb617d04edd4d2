// Package policy works out one topic's life cycle in the spool, from its class,
// its mirrors and its settings on the source.
package policy

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"mirrord/compaction"
	"mirrord/config"
	"mirrord/spool"
	"mirrord/spool/batch"
)

// SourceSettings lists the source's topic settings that For looks at.
var SourceSettings = []string{
	"cleanup.policy", "min.cleanable.dirty.ratio", "min.compaction.lag.ms", "max.compaction.lag.ms", "delete.retention.ms", "retention.ms",
}

// Policy is never changed once it is made.
type Policy struct {
	config.Class // the zero class if none matches
	// Recompress is the spool's codec, or nil to keep the source's.
	Recompress *batch.Compression
	// Compaction is nil unless the topic is compacted.
	Compaction *compaction.Policy
	// LevelsAbove counts the priorities that are higher than the topic's.
	LevelsAbove int
	// SourceRetention is how long the source keeps a record, or 0 for no limit.
	SourceRetention time.Duration
}

// For gives a topic's policy. settings holds its SourceSettings.
func For(cfg *config.Config, source, topic string, settings map[string]string) *Policy {
	p := &Policy{Class: cfg.ClassOf(topic)}
	var wanted []config.Compression
	for _, m := range cfg.Mirrors {
		if selected, _ := m.Topics.Match(topic); selected && m.Source == source {
			wanted = append(wanted, cmp.Or(p.Compression, m.Compression))
		}
	}
	// Mirrors that disagree share the source's codec, and each lane converts.
	if len(slices.Compact(wanted)) == 1 {
		p.Recompress = compression(wanted[0])
	}
	if p.Compact != nil && *p.Compact || p.Compact == nil && strings.Contains(settings["cleanup.policy"], "compact") {
		p.Compaction = p.compactionOf(settings)
	}
	if ms, _ := strconv.ParseInt(settings["retention.ms"], 10, 64); ms > 0 && ms < 1<<42 && strings.Contains(settings["cleanup.policy"], "delete") {
		p.SourceRetention = time.Duration(ms) * time.Millisecond
	}
	higher := map[int]bool{}
	for _, class := range append(slices.Clip(cfg.Classes), config.Class{}) {
		if class.Priority > p.Priority {
			higher[class.Priority] = true
		}
	}
	p.LevelsAbove = len(higher)
	return p
}

func compression(c config.Compression) *batch.Compression {
	if codec, ok := batch.ParseCodec(c.Codec); ok {
		return &batch.Compression{Codec: codec, Level: c.Level}
	}
	return nil
}

// Convert is the codec that a mirror's lanes must write because the spool does
// not hold it, or nil.
func (p *Policy) Convert(m *config.Mirror) *batch.Compression {
	if p.Recompress != nil {
		return nil
	}
	return compression(cmp.Or(p.Compression, m.Compression))
}

// Encode is how a batch in a given codec is compressed when it is rebuilt.
func (p *Policy) Encode(codec batch.Codec) batch.Compression {
	if p.Recompress != nil && p.Recompress.Codec == codec {
		return *p.Recompress
	}
	return batch.Compression{Codec: codec}
}

// Retains reports whether delivered segments are kept.
func (p *Policy) Retains() bool { return p.Retention > 0 || p.RetentionBytes > 0 }

// Limits is the class's retention.
func (p *Policy) Limits() spool.Retention {
	return spool.Retention{Age: p.Retention, Bytes: p.RetentionBytes}
}

// Margin is how long before max_age a record is dropped, so that it is gone by then.
func (p *Policy) Margin() time.Duration { return min(p.MaxAge/10, 10*time.Minute) }

// SegmentSpan is the most time that one segment should cover, or 0.
func (p *Policy) SegmentSpan() time.Duration {
	if p.MaxAge > 0 && (p.Retention == 0 || p.Margin()/2 < p.Retention/8) {
		return p.Margin() / 2
	}
	return p.Retention / 8
}

// Cutoff is the earliest record time that max_age allows, or 0.
func (p *Policy) Cutoff() int64 {
	if p.MaxAge == 0 {
		return 0
	}
	return time.Now().Add(p.Margin() - p.MaxAge).UnixMilli()
}

// compactionOf takes the class's settings, then the source's, then Kafka's defaults.
func (p *Policy) compactionOf(settings map[string]string) *compaction.Policy {
	duration := func(own *time.Duration, name string, fallback time.Duration) time.Duration {
		if own != nil {
			return *own
		} else if ms, err := strconv.ParseInt(settings[name], 10, 64); err == nil {
			return time.Duration(min(ms, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
		}
		return fallback
	}
	c := &compaction.Policy{
		MinDirtyRatio:   0.5,
		MinLag:          duration(p.MinCompactionLag, "min.compaction.lag.ms", 0),
		MaxLag:          duration(p.MaxCompactionLag, "max.compaction.lag.ms", 0),
		DeleteRetention: duration(p.DeleteRetention, "delete.retention.ms", 24*time.Hour),
	}
	if c.MaxLag > 100*365*24*time.Hour {
		c.MaxLag = 0 // Kafka's way to say no limit
	}
	if p.MinCleanableDirtyRatio != nil {
		c.MinDirtyRatio = *p.MinCleanableDirtyRatio
	} else if ratio, err := strconv.ParseFloat(settings["min.cleanable.dirty.ratio"], 64); err == nil {
		c.MinDirtyRatio = ratio
	}
	if p.Recompress != nil && p.Recompress.Codec == batch.Zstd {
		c.Level = min(p.Recompress.Level, 9) // a level that batches in any codec can take
	}
	return c
}
