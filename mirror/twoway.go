package mirror

import (
	"fmt"
	"slices"

	"mirrord/config"
	"mirrord/internal/kafka"
	"mirrord/mirror/internal/ingest"
)

// newOrigins judges a source's batches. A topic is two-way if one of its targets
// also mirrors it back under the same name, be that in this configuration or, as
// the source's state topic shows, in another daemon's. idOf gives a target's
// cluster id, or nothing while that is unknown. Close the result's Cluster.
func newOrigins(cfg *config.Config, source, sourceID string, idOf func(target string) string) *ingest.Origins {
	opt := clusterOptions(cfg, source, 4<<20)
	opt.ID = sourceID
	return &ingest.Origins{Cluster: kafka.NewCluster(opt), TwoWay: func(topic string, inbound map[string]string) (twoWay bool, unknown error) {
		for _, target := range cfg.SameName(source, topic) {
			id := idOf(target)
			if _, back := inbound[id]; back || slices.Contains(cfg.SameName(target, topic), source) {
				return true, nil
			} else if id == "" && len(inbound) > 0 {
				unknown = fmt.Errorf("the topic is itself a mirror's target, and %s, which may be its origin, has never been reached", target)
			}
		}
		return false, unknown
	}}
}
