package ingest

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"mirrord/internal/kafka"
	"mirrord/mirror/internal/state"
)

// maxVerdicts bounds the producers that are remembered. Forgetting costs a look.
const maxVerdicts = 100_000

// Origins tells the batches that a mirror wrote to a cluster from native ones, by
// their producer id and the cluster's own state topic.
type Origins struct {
	// Cluster must not share a fetch budget with those who ask.
	Cluster *kafka.Cluster
	// TwoWay reports whether a topic also flows the other way. inbound has the
	// names, by cluster id, of the sources that fill it under the same name.
	TwoWay func(topic string, inbound map[string]string) (bool, error)

	looking  sync.Mutex
	store    *state.Store
	mu       sync.Mutex
	verdicts map[writer]bool
}

type writer struct {
	topic    string
	producer int64
}

// Store reads the cluster's state topic to its end. It gives nil if there is none.
func (o *Origins) Store(ctx context.Context) (*state.Store, error) {
	o.looking.Lock()
	store := o.store
	if store != nil && !store.Gone() {
		o.looking.Unlock()
		return store, store.CatchUp(ctx)
	}
	defer o.looking.Unlock()
	if exists, err := o.Cluster.HasTopic(ctx, state.Topic); !exists {
		return nil, err
	}
	store, err := state.Open(ctx, o.Cluster)
	if errors.Is(err, state.ErrNoTopic) {
		return nil, nil
	} else if err == nil {
		o.store = store
	}
	return store, err
}

// Echoes gives a judge for the batches of one fetch that has been answered. It
// reports a producer whose batches came from a mirror and must not be forwarded.
// A mirror's id is stored before its first batch, so one look serves the fetch.
func (o *Origins) Echoes(ctx context.Context, topic string) func(producer int64) (bool, error) {
	var store *state.Store
	looked, last, verdict := false, int64(-1), false
	return func(producer int64) (_ bool, err error) {
		if producer < 0 || producer == last {
			return producer >= 0 && verdict, nil
		}
		o.mu.Lock()
		echo, known := o.verdicts[writer{topic, producer}]
		o.mu.Unlock()
		if !known && !looked {
			store, err = o.Store(ctx)
			looked = err == nil
		}
		if !known && err == nil {
			echo, err = o.judge(store, writer{topic, producer})
		}
		if err != nil {
			return false, fmt.Errorf("tell mirrored records from native ones: %w", err)
		}
		last, verdict = producer, echo
		return echo, nil
	}
}

func (o *Origins) judge(store *state.Store, w writer) (echo bool, err error) {
	if store != nil && store.Mirrored(w.producer) {
		if echo, err = o.TwoWay(w.topic, store.Inbound(w.topic)); err != nil {
			return false, err
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.verdicts == nil || len(o.verdicts) >= maxVerdicts {
		o.verdicts = map[writer]bool{}
	}
	o.verdicts[w] = echo
	return echo, nil
}
