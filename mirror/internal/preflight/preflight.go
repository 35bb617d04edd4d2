// Package preflight tries a configuration against its clusters, and changes nothing.
package preflight

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"mirrord/config"
	"mirrord/internal/kafka"
	"mirrord/internal/status"
)

const expiryWarning = 30 * 24 * time.Hour

type check struct {
	status.Preflight
	cfg      *config.Config
	clusters map[string]*kafka.Cluster // those that answer
}

// Run checks every cluster and every mirror.
func Run(ctx context.Context, cfg *config.Config) status.Preflight {
	c := &check{cfg: cfg, clusters: map[string]*kafka.Cluster{}}
	names := slices.Sorted(maps.Keys(cfg.Clusters))
	clusters := make([]*kafka.Cluster, len(names))
	c.Clusters, c.Topics, c.Findings = make([]status.Cluster, len(names)), []status.Choice{}, []status.Finding{}
	var wg sync.WaitGroup
	for i, name := range names {
		clusters[i] = kafka.NewCluster(kafka.Options{Name: name, Cluster: cfg.Clusters[name], FetchMemory: 16 << 20})
		defer clusters[i].Close()
		wg.Go(func() {
			_, _ = clusters[i].Refresh(ctx) // its status has the outcome
			brokers := clusters[i].Probe(ctx)
			c.Clusters[i] = clusters[i].Status()
			c.Clusters[i].Brokers = brokers
		})
	}
	wg.Wait()
	for i, found := range c.Clusters {
		if c.judgeCluster(found); found.Up {
			c.clusters[found.Name] = clusters[i]
		}
	}
	for i := range cfg.Mirrors {
		for _, target := range cfg.Mirrors[i].Targets {
			if source := c.clusters[cfg.Mirrors[i].Source]; source != nil {
				(&flow{check: c, mirror: &cfg.Mirrors[i], source: source, target: c.clusters[target], targetName: target}).run(ctx)
			}
		}
	}
	c.mergeChoices()
	return c.Preflight
}

func (c *check) find(warning bool, kind, subject, text string) {
	if f := (status.Finding{Warning: warning, Kind: kind, Subject: subject, Text: text}); !slices.Contains(c.Findings, f) {
		c.Findings = append(c.Findings, f)
	}
}

func (c *check) judgeCluster(found status.Cluster) {
	before := len(c.Findings)
	for _, b := range found.Brokers {
		if b.Error != "" {
			c.find(found.Up && b.ID < 0, b.Stage, found.Name, b.Error) // one seed is enough
		}
	}
	if !found.Up && len(c.Findings) == before {
		c.find(false, kafka.StageKafka, found.Name, found.Error)
	}
	for _, certificate := range found.Certificates {
		if time.Until(certificate.Expires) < expiryWarning {
			c.find(true, kafka.StageTLS, found.Name, fmt.Sprintf("the %s certificate runs out on %s", certificate.Role, certificate.Expires.Format(time.DateOnly)))
		}
	}
}

// mergeChoices lists a topic once for each name that it gets, or once as left out.
func (c *check) mergeChoices() {
	order := func(a, b status.Choice) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Target, b.Target), cmp.Compare(a.Topic, b.Topic))
	}
	slices.SortStableFunc(c.Topics, func(a, b status.Choice) int { return cmp.Or(order(a, b), cmp.Compare(b.TargetTopic, a.TargetTopic)) })
	c.Topics = slices.CompactFunc(c.Topics, func(a, b status.Choice) bool {
		return order(a, b) == 0 && (a.TargetTopic == b.TargetTopic || a.TargetTopic == "" || b.TargetTopic == "")
	})
	fills := map[[2]string]status.Choice{}
	for _, choice := range c.Topics {
		at := [2]string{choice.Target, choice.TargetTopic}
		if other := fills[at]; choice.TargetTopic != "" && other.Source == choice.Source {
			c.find(false, "name", choice.Topic, fmt.Sprintf("%s is mirrored to %s too; change rename", other.Topic, choice.TargetTopic))
		}
		fills[at] = choice
	}
}
