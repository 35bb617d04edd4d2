package config

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"mirrord/filter"
)

// Forever is the retention that never ends.
const Forever = time.Duration(math.MaxInt64)

// Compression is a codec's name, or keep, and its level. The zero value is unset.
type Compression struct {
	Codec string
	Level int // 0 for the codec's default
}

// Cleaner sizes the cleaner.
type Cleaner struct {
	Threads      int
	DedupeBuffer int64
	// MaxIO is bytes a second, or 0 for no limit.
	MaxIO int64
}

// Class is a life cycle for the topics that it matches. A nil field leaves the
// matter to the topic's settings on the source.
type Class struct {
	Name        string
	Topics      *filter.Pattern
	Priority    int
	Compression Compression
	SpoolDir    string
	// TargetConfigs are settings that the target topics must have.
	TargetConfigs map[string]string

	// Delivered segments are kept if either of these is set.
	Retention       time.Duration
	RetentionBytes  int64
	DropUndelivered bool
	MaxAge          time.Duration

	Compact                            *bool
	MinCleanableDirtyRatio             *float64
	MinCompactionLag, MaxCompactionLag *time.Duration
	DeleteRetention                    *time.Duration
}

// ClassOf gives the first class that matches a topic, or the zero class.
func (c *Config) ClassOf(topic string) Class {
	for _, class := range c.Classes {
		if matches, _ := class.Topics.Match(topic); matches {
			return class
		}
	}
	return Class{}
}

// SpoolDirs lists the folders that classes name.
func (c *Config) SpoolDirs() (dirs []string) {
	for _, class := range c.Classes {
		if class.SpoolDir != "" {
			dirs = append(dirs, class.SpoolDir)
		}
	}
	return dirs
}

var mostLevel = map[string]int{"gzip": 9, "lz4": 17, "zstd": 22}

func readCompression(v value) (c Compression) {
	if codec := v.key("compression"); codec.exists() {
		c.Codec = codec.choice("keep", "none", "gzip", "snappy", "lz4", "zstd")
	}
	if level := v.key("compression_level"); level.exists() && mostLevel[c.Codec] == 0 {
		level.fail("needs compression: gzip, lz4 or zstd beside it")
	} else {
		c.Level = level.integer(0, 1, mostLevel[c.Codec])
	}
	return c
}

func readCleaner(v value) Cleaner {
	return Cleaner{
		Threads:      v.key("threads").integer(1, 1, 64),
		DedupeBuffer: v.key("dedupe_buffer").size(128*mib, 4*kib, 64*gib),
		MaxIO:        v.key("max_io").size(0, 16*kib, maxSize),
	}
}

func readClasses(v value, mainDir string) (classes []Class) {
	for _, item := range v.items() {
		class := readClass(item)
		if slices.ContainsFunc(classes, func(other Class) bool { return other.Name == class.Name }) {
			item.key("name").fail(fmt.Sprintf("%q names an earlier class too", class.Name))
		}
		own, _ := filepath.Abs(class.SpoolDir)
		if main, _ := filepath.Abs(mainDir); class.SpoolDir != "" && strings.HasPrefix(own, main+"/") {
			item.key("spool_dir").fail("lies inside spool.dir; choose a folder of its own")
		}
		classes = append(classes, class)
	}
	return classes
}

func readClass(v value) Class {
	c := Class{
		Name: v.key("name").required("clicks").textOr(""), Topics: v.key("topics").required(`'clicks\..*'`).pattern(),
		Priority: v.key("priority").integer(0, -100, 100), Compression: readCompression(v), SpoolDir: v.key("spool_dir").textOr(""),
		TargetConfigs: readTargetConfigs(v.key("target_configs")),

		RetentionBytes:  v.key("retention_bytes").size(0, 4*kib, maxSize),
		DropUndelivered: v.key("undelivered").choice("keep", "drop") == "drop",
		MaxAge:          v.key("max_age").duration(0, time.Second),

		MinCleanableDirtyRatio: v.key("min_cleanable_dirty_ratio").fraction(),
		MinCompactionLag:       v.key("min_compaction_lag").optionalDuration(0),
		MaxCompactionLag:       v.key("max_compaction_lag").optionalDuration(time.Millisecond),
		DeleteRetention:        v.key("delete_retention").optionalDuration(0),
	}
	if c.Retention = Forever; !strings.EqualFold(v.key("retention").textOr(""), "forever") {
		c.Retention = v.key("retention").duration(0, time.Second)
	}
	if c.Name != "" && filter.CheckName(c.Name) != nil {
		v.key("name").fail("use letters, digits, '.', '_' and '-'")
	}
	deletes := c.readCleanupPolicy(v.key("cleanup_policy"))
	c.checkKeysTakeEffect(v, deletes)
	return c
}

func (c *Class) readCleanupPolicy(v value) (deletes bool) {
	if !v.exists() {
		return true
	}
	c.Compact = new(false)
	for _, word := range v.words() {
		switch word = strings.ToLower(word); word {
		case "compact":
			c.Compact = new(true)
		case "delete":
			deletes = true
		default:
			v.fail(fmt.Sprintf("%q is not compact or delete%s", word, suggest(word, []string{"compact", "delete"})))
		}
	}
	return deletes
}

func (c *Class) checkKeysTakeEffect(v value, deletes bool) {
	limited := c.Retention > 0 && c.Retention != Forever || c.RetentionBytes > 0
	switch {
	case limited && !deletes:
		v.key("cleanup_policy").fail("must include delete for retention and retention_bytes to apply")
	case c.MaxAge > 0 && !c.DropUndelivered:
		v.key("max_age").fail("removes records whether or not they were delivered, so it needs undelivered: drop")
	case c.DropUndelivered && !limited && c.MaxAge == 0:
		v.key("undelivered").fail("drop needs retention, retention_bytes or max_age to say when")
	case c.MinCompactionLag != nil && c.MaxCompactionLag != nil && *c.MinCompactionLag > *c.MaxCompactionLag:
		v.key("max_compaction_lag").fail("is less than min_compaction_lag")
	}
	for _, key := range []string{"min_cleanable_dirty_ratio", "min_compaction_lag", "max_compaction_lag", "delete_retention"} {
		if c.Compact != nil && !*c.Compact && v.key(key).exists() {
			v.key(key).fail("needs compact in cleanup_policy")
		}
	}
}

func readTargetConfigs(v value) map[string]string {
	if _, isScalar := v.scalar(); isScalar || v.isList() {
		v.fail("must be a map, like {retention.ms: '86400000'}")
		return nil
	}
	configs := map[string]string{}
	for _, name := range v.keys() {
		if configs[name] = v.key(name).joined(); name == "message.timestamp.type" && configs[name] != "CreateTime" {
			v.key(name).fail("must be CreateTime, or the target would replace every record's timestamp")
		}
	}
	return configs
}
