package state

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"mirrord/internal/coalesce"
	"mirrord/internal/kafka"
	"mirrord/spool/batch"
)

const writeBatchBytes = 256 << 10

// outbox holds writes until they are acknowledged. A newer value replaces an
// unsent older one, so it is bounded by the number of keys.
//
// It writes as an idempotent producer, one batch at a time, and repeats a batch
// unchanged until it is stored. So a request from an abandoned connection can
// never put an old value after a new one.
type outbox struct {
	pendingMu sync.Mutex
	pending   map[string][]byte

	flush    coalesce.Call // the fields below are its alone
	unacked  []batch.Batch
	producer *kafka.Producer
	sequence int64
	writing  batch.Workspace
}

// put queues records together. A nil value deletes.
func (o *outbox) put(records map[string][]byte) {
	o.pendingMu.Lock()
	defer o.pendingMu.Unlock()
	if o.pending == nil {
		o.pending = map[string][]byte{}
	}
	maps.Copy(o.pending, records)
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
	if err := s.sendUnacked(ctx); err != nil {
		return err
	}
	s.pendingMu.Lock()
	records := s.pending
	s.pending = nil
	s.pendingMu.Unlock()
	if err := s.encode(records); err != nil {
		return err
	}
	return s.sendUnacked(ctx)
}

// encode orders records so that any prefix is consistent: a claim follows the
// chunks and incidents that it relies on, and deletions come last.
func (s *Store) encode(records map[string][]byte) error {
	rank := func(key string) int {
		switch claim := strings.HasPrefix(key, formatVersion+"/"+kindClaim+"/"); {
		case records[key] == nil && !claim:
			return 3
		case records[key] == nil:
			return 2
		case claim:
			return 1
		}
		return 0
	}
	keys := slices.SortedFunc(maps.Keys(records), func(a, b string) int {
		// Shorter first, so that one table's chunks go in the order of their numbers.
		return cmp.Or(rank(a)-rank(b), len(a)-len(b), strings.Compare(a, b))
	})
	now := time.Now().UnixMilli()
	for i, key := range keys {
		record := batch.NewRecord(int64(i), now, []byte(key), records[key])
		if s.writing.Add(&record); s.writing.Size() < writeBatchBytes && i+1 < len(keys) {
			continue
		}
		b, err := s.writing.Finish(nil, batch.Compression{Codec: batch.LZ4}, nil)
		if err != nil {
			return err
		}
		s.unacked = append(s.unacked, b)
	}
	return nil
}

func (s *Store) sendUnacked(ctx context.Context) error {
	for ; len(s.unacked) > 0; s.unacked = s.unacked[1:] {
		if err := s.routed(ctx, func(route kafka.Route) error { return s.send(ctx, route, s.unacked[0]) }); err != nil {
			return err
		}
	}
	s.unacked = nil
	return nil
}

func (s *Store) send(ctx context.Context, route kafka.Route, b batch.Batch) error {
	if s.producer == nil {
		p, err := s.cluster.NewProducer(ctx, "")
		if err != nil {
			return err
		}
		s.producer, s.sequence = &p, 0
	}
	b.Stamp(s.producer.ID, s.producer.Epoch, WireSequence(s.sequence))
	_, err := s.cluster.ProduceOne(ctx, route, b)
	if err == nil {
		s.sequence += int64(b.Count())
	} else if kafka.Classify(err) == kafka.BadSequence {
		s.producer = nil
	}
	return err
}

// WireSequence is a sequence as a batch carries it, wrapping after 2^31-1.
func WireSequence(seq int64) int32 { return int32(seq & math.MaxInt32) }

// Unwrap gives the sequence nearest to near that has the given wire form.
func Unwrap(wire int32, near int64) int64 {
	return near + int64((wire-WireSequence(near))<<1>>1)
}

// Beat queues a sign of life, by which other daemons know not to take an
// owner's lanes back.
func (s *Store) Beat(owner string) {
	s.put(map[string][]byte{plainKey(kindOwner, owner): time.Now().UTC().AppendFormat(nil, time.RFC3339Nano)})
}

// Register queues the note that a producer id is a mirror's. It is kept for good.
func (s *Store) Register(producer int64) {
	if !s.Mirrored(producer) {
		s.put(map[string][]byte{plainKey(kindProducer, strconv.FormatInt(producer, 10)): []byte("{}")})
	}
}
