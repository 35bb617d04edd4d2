package ingest

// Batches for which the memory setting has no room. They are mirrored all the same.

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"mirrord/internal/status"
	"mirrord/spool/batch"
)

// noteBatchSize looks at the first of some batches, since a broker sends a large one only first.
func (s *Source) noteBatchSize(topic string, batches []byte) {
	if len(batches) <= s.Workspaces.Limit() {
		return
	}
	size := batch.Batch(batches).Size()
	if size <= s.Workspaces.Limit() {
		return
	}

	s.count(topic, func(c *Counts) { c.OversizedBatch = max(c.OversizedBatch, size) })
	s.notices.Post("oversized "+topic, slog.LevelWarn, "the daemon may use more than its memory setting", describeOversized(size), slog.String("topic", topic))
}

func describeOversized(size int) string {
	mib := (size-1)>>20 + 1
	return fmt.Sprintf("a batch of %d MiB takes up to four times that while it passes, beyond the memory setting; set memory to %dMiB, or allow for that", mib, 8*mib)
}

// oversizedFindings names the topics that have had such a batch since the start.
func (s *Source) oversizedFindings() []status.Finding {
	s.mu.Lock()
	oversized := map[string]int{}
	for topic, counts := range s.counts {
		if counts.OversizedBatch > 0 {
			oversized[topic] = counts.OversizedBatch
		}
	}
	s.mu.Unlock()

	var all []status.Finding
	for _, topic := range slices.Sorted(maps.Keys(oversized)) {
		subject := topic + " on " + s.cluster.Name
		all = append(all, status.Finding{Warning: true, Kind: status.KindMemory, Subject: subject, Text: describeOversized(oversized[topic])})
	}
	return all
}
