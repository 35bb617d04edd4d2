package link

import (
	"fmt"
	"slices"

	"mirrord/config"
	"mirrord/internal/clusters"
	"mirrord/internal/kafka"
	"mirrord/mirror/internal/ingest"
)

const originsFetchMemory = 4 << 20

// NewOrigins judges a source's batches. A topic is two-way if one of its targets
// also mirrors it back under the same name, be that in this configuration or, as
// the source's state topic shows, in another daemon's. idOf gives a target's
// cluster id, or nothing while that is unknown. Close the result's Cluster.
func NewOrigins(cfg *config.Config, source *kafka.Cluster, idOf func(target string) string) *ingest.Origins {
	twoWay := func(topic string, inbound map[string]string) (bool, error) {
		var unknown error
		for _, target := range cfg.SameName(source.Name, topic) {
			id := idOf(target)
			_, fillsSource := inbound[id]
			if fillsSource || slices.Contains(cfg.SameName(target, topic), source.Name) {
				return true, nil
			}
			if id == "" && len(inbound) > 0 {
				unknown = fmt.Errorf("the topic is itself a mirror's target, and %s, which may be its origin, has never been reached", target)
			}
		}
		return false, unknown
	}

	opt := clusters.Options(cfg, source.Name, originsFetchMemory, nil)
	opt.ID = source.ID()
	return &ingest.Origins{Cluster: kafka.NewCluster(opt), TwoWay: twoWay}
}
