package checkpoint

import (
	"math"

	"mirrord/internal/kafka"
	"mirrord/mirror/internal/ingest"
	"mirrord/spool"
)

// Cursors gives, for each of a spool's logs and each target, the first offset
// that the target still needed when the daemon last saved that.
func Cursors(s *spool.Spool) (map[*spool.Log]map[string]int64, error) {
	generations := map[string]map[kafka.TopicPartition][]*spool.Log{}
	all := map[*spool.Log]map[string]int64{}
	for _, l := range s.Logs() {
		id := l.Identity()
		if generations[id.Source] == nil {
			generations[id.Source] = map[kafka.TopicPartition][]*spool.Log{}
		}
		tp := kafka.TopicPartition{Topic: id.Topic, Partition: id.Partition}
		generations[id.Source][tp] = append(generations[id.Source][tp], l)
		all[l] = map[string]int64{}
	}

	for source, partitions := range generations {
		targets, err := Needs(s, source)
		if err != nil {
			return nil, err
		}
		for target, needs := range targets {
			for tp, logs := range partitions {
				for _, need := range needs[tp] {
					noteNeed(all, target, logs, need)
				}
			}
		}
	}
	return all, nil
}

func noteNeed(all map[*spool.Log]map[string]int64, target string, logs []*spool.Log, need ingest.Need) {
	at, need := ingest.Locate(logs, need)
	for i, l := range logs {
		next := need.Next
		if i < at {
			next = math.MaxInt64
		} else if i > at {
			next = 0
		}
		if other, ok := all[l][target]; !ok || next < other {
			all[l][target] = next
		}
	}
}
