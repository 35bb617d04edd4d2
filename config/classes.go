package config

import (
	"math"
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
// matter to the topic's configs on the source.
type Class struct {
	Name        string
	Topics      *filter.Pattern
	Priority    int
	Compression Compression
	SpoolDir    string
	// TargetConfigs are topic configs that the target topics must have.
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

// SpoolDirs lists the directories that classes name.
func (c *Config) SpoolDirs() (dirs []string) {
	for _, class := range c.Classes {
		if class.SpoolDir != "" {
			dirs = append(dirs, class.SpoolDir)
		}
	}
	return dirs
}
