package config

import (
	"cmp"
	"errors"
	"slices"
	"time"
)

// Resolved returns a copy of c with defaults filled in. It leaves c as it is.
func (c *Config) Resolved() (*Config, error) {
	if c == nil {
		return nil, errors.New("the configuration is nil")
	}

	resolved := *c
	resolved.Memory = cmp.Or(c.Memory, 256*mib)
	resolved.FleetGrace = cmp.Or(c.FleetGrace, 10*time.Second)
	resolved.Spool.Dir = cmp.Or(c.Spool.Dir, "mirrord-spool")
	resolved.Spool.MaxBytes = cmp.Or(c.Spool.MaxBytes, 100*gib)
	resolved.Spool.SegmentBytes = cmp.Or(c.Spool.SegmentBytes, 128*mib)
	resolved.Spool.RetentionCheckInterval = cmp.Or(c.Spool.RetentionCheckInterval, 30*time.Second)
	resolved.Cleaner.Threads = cmp.Or(c.Cleaner.Threads, 1)
	resolved.Cleaner.DedupeBuffer = cmp.Or(c.Cleaner.DedupeBuffer, 128*mib)

	resolved.Mirrors = slices.Clone(c.Mirrors)
	for i := range resolved.Mirrors {
		m := &resolved.Mirrors[i]
		m.Rename = cmp.Or(m.Rename, "{topic}")
		m.RefreshInterval = cmp.Or(m.RefreshInterval, 5*time.Second)
	}

	return &resolved, nil
}
