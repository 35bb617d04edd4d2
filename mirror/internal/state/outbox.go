package state

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"mirrord/internal/coalesce"
	"mirrord/internal/kafka"
	"mirrord/mirror/internal/claim"
	"mirrord/spool/batch"
)

const (
	writeBatchBytes = 256 << 10
	// compressedFrom is the size below which compressing a batch saves too little.
	compressedFrom = 2 << 10
)

// outbox holds writes until they are acknowledged. A newer value replaces an
// unsent older one, so it is bounded by the number of keys.
//
// It writes as an idempotent producer, one batch at a time, and repeats a batch
// unchanged until it is stored. So a request from an abandoned connection can
// never put an old value after a new one.
type outbox struct {
	pendingMu sync.Mutex
	pending   map[string][]byte

	flush          coalesce.Call // the fields below are its alone
	unacknowledged []batch.Batch
	producer       *kafka.Producer
	sequence       int64
	writing        batch.Workspace
}

// put queues records together. A nil value deletes.
func (o *outbox) put(records map[string][]byte) {
	if len(records) == 0 {
		return
	}

	o.pendingMu.Lock()
	defer o.pendingMu.Unlock()
	if o.pending == nil {
		o.pending = map[string][]byte{}
	}
	maps.Copy(o.pending, records)
}

func (o *outbox) putOne(key string, value []byte) { o.put(map[string][]byte{key: value}) }

func (o *outbox) takePending() map[string][]byte {
	o.pendingMu.Lock()
	defer o.pendingMu.Unlock()
	records := o.pending
	o.pending = nil
	return records
}

// Flush stores all that was queued before the call.
func (s *Store) Flush(ctx context.Context) error { return s.flush.Do(ctx) }

// Sync is Flush and then CatchUp.
func (s *Store) Sync(ctx context.Context) error {
	if err := s.Flush(ctx); err != nil {
		return err
	}
	return s.CatchUp(ctx)
}

func (s *Store) write(ctx context.Context) error {
	if err := s.sendUnacknowledged(ctx); err != nil {
		return err
	}
	if err := s.encode(s.takePending()); err != nil {
		return err
	}
	return s.sendUnacknowledged(ctx)
}

// writeOrder sorts keys so that any prefix is consistent: a claim follows the
// chunks and incidents that it relies on, and deletions come last, a claim's first.
func writeOrder(records map[string][]byte) []string {
	rank := func(key string) int {
		isClaim := strings.HasPrefix(key, formatVersion+"/"+kindClaim+"/")
		switch {
		case records[key] == nil && !isClaim:
			return 3
		case records[key] == nil:
			return 2
		case isClaim:
			return 1
		default:
			return 0
		}
	}
	return slices.SortedFunc(maps.Keys(records), func(a, b string) int {
		// Shorter first, so that one table's chunks go in the order of their numbers.
		return cmp.Or(rank(a)-rank(b), len(a)-len(b), strings.Compare(a, b))
	})
}

func (s *Store) encode(records map[string][]byte) error {
	keys := writeOrder(records)
	now := time.Now().UnixMilli()
	for i, key := range keys {
		record := batch.NewRecord(int64(i), now, []byte(key), records[key])
		s.writing.Add(&record)
		if s.writing.Size() < writeBatchBytes && i+1 < len(keys) {
			continue
		}

		var compression batch.Compression
		if s.writing.Size() >= compressedFrom {
			compression.Codec = batch.LZ4
		}
		b, err := s.writing.Finish(nil, compression, nil)
		if err != nil {
			return err
		}
		s.unacknowledged = append(s.unacknowledged, b)
	}
	return nil
}

func (s *Store) sendUnacknowledged(ctx context.Context) error {
	for len(s.unacknowledged) > 0 {
		err := s.routed(ctx, func(route kafka.Route) error { return s.send(ctx, route, s.unacknowledged[0]) })
		if err != nil {
			return err
		}
		s.unacknowledged = s.unacknowledged[1:]
	}
	s.unacknowledged = nil
	return nil
}

func (s *Store) send(ctx context.Context, route kafka.Route, b batch.Batch) error {
	if s.producer == nil {
		p, err := s.cluster.NewProducer(ctx, "")
		if err != nil {
			return err
		}
		s.producer = &p
		s.sequence = 0
	}

	b.Stamp(s.producer.ID, s.producer.Epoch, claim.WireSequence(s.sequence))
	_, err := s.cluster.ProduceOne(ctx, route, b)
	if kafka.Classify(err) == kafka.BadSequence {
		s.producer = nil
	}
	if err != nil {
		return err
	}
	s.sequence += int64(b.Count())
	return nil
}
