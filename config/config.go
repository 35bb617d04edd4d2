// Package config turns a YAML file, the environment and flags into one
// validated value. docs/configuration.md describes every key.
package config

import (
	"time"

	"mirrord/filter"
)

// Config is a complete, validated configuration.
type Config struct {
	Clusters map[string]Cluster
	Mirrors  []Mirror
	Spool    Spool
	Cleaner  Cleaner
	Classes  []Class
	Memory   int64 // bytes
	HTTP     HTTP
}

// Cluster says how to reach one Kafka cluster.
type Cluster struct {
	Brokers []string
}

// Mirror is one source, a topic selection and its targets.
type Mirror struct {
	Source  string
	Targets []string
	Topics  filter.Topics
	// Groups are those whose positions follow. It is nil for none.
	Groups      *filter.Pattern
	Rename      filter.Rename
	Start       Start
	Compression Compression
	// MaxBandwidth is bytes a second to each target, or 0 for no limit.
	MaxBandwidth    int64
	HaltOnLoss      bool
	RefreshInterval time.Duration
}

// Start says where partitions that exist at a mirror's first start begin. The
// zero value is their earliest record.
type Start struct {
	Latest bool
	Time   time.Time
	Group  string
}

// Spool sizes and places the spool.
type Spool struct {
	Dir                    string
	MaxBytes               int64
	SegmentBytes           int64
	RetentionCheckInterval time.Duration
}

// HTTP configures the read-only endpoints.
type HTTP struct {
	Listen string // empty if they are off
}
