package state

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
// It writes as an idempotent producer, one batch at a time, and repeats a batch's
// records until they are stored. So a request from an abandoned connection can
// never put an old value after a new one.
type outbox struct {
	pendingMu sync.Mutex
	pending   map[string][]byte
	oversized map[string]time.Time // when the topic refused each of these keys

	flush          coalesce.Call // the fields below are its alone
	unacknowledged []write
	// batchRecords is how many of those the batch has that is being tried, or 0.
	batchRecords int
	batchBytes   int
	// endBeforeBatch is the known end of the topic before the batch's first try.
	endBeforeBatch int64
	lastTryFailed  bool
	producer       *kafka.Producer
	sequence       int64
	writing        batch.Workspace
}

type write struct {
	key   string
	value []byte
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

	for key, refused := range o.oversized {
		switch value, queued := records[key]; {
		case time.Since(refused) > 2*oversizedRetry || queued && value == nil:
			delete(o.oversized, key)
		case time.Since(refused) < oversizedRetry:
			delete(records, key)
		}
	}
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

	records := s.takePending()
	for _, key := range writeOrder(records) {
		s.unacknowledged = append(s.unacknowledged, write{key: key, value: records[key]})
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

func (s *Store) sendUnacknowledged(ctx context.Context) error {
	for len(s.unacknowledged) > 0 {
		if s.batchRecords == 0 {
			s.batchRecords = fitting(s.unacknowledged, cmp.Or(s.batchBytes, writeBatchBytes))
			s.endBeforeBatch = s.knownEnd()
		}
		writes := s.unacknowledged[:s.batchRecords]
		err := s.routed(ctx, func(route kafka.Route) error { return s.sendChecked(ctx, route, writes) })

		tooLarge := kafka.Is(err, kafka.ErrMessageTooLarge, kafka.ErrRecordListTooLarge)
		switch {
		case tooLarge && len(writes) > 1:
			// If an earlier try was stored, the smaller batch is refused as out of order.
			s.batchBytes = sizeOf(writes) / 2
			s.batchRecords = 0
			continue
		case tooLarge && isAdvisory(writes[0].key):
			s.giveUp(writes[0].key)
		case tooLarge:
			return fmt.Errorf("%w; raise its max.message.bytes", err)
		case err != nil:
			return err
		default:
			s.forgetOversized(writes)
		}
		s.unacknowledged = s.unacknowledged[s.batchRecords:]
		s.batchRecords = 0
	}
	s.unacknowledged = nil
	return nil
}

func sizeOf(writes []write) int {
	size := 0
	for _, w := range writes {
		size += len(w.key) + len(w.value)
	}
	return size
}

// fitting counts the first writes that fit in a batch, and at least one.
func fitting(writes []write, batchBytes int) int {
	size := 0
	for i := range writes {
		size += sizeOf(writes[i : i+1])
		if size > batchBytes {
			return max(1, i)
		}
	}
	return len(writes)
}

// encode stamps the records with the time of each try. One from before an outage could be
// too old for message.timestamp.before.max.ms, and a broker deduplicates by sequence alone.
func (s *Store) encode(writes []write) (batch.Batch, error) {
	now := time.Now().UnixMilli()
	for i, w := range writes {
		s.writing.Add(new(batch.NewRecord(int64(i), now, []byte(w.key), w.value)))
	}

	var compression batch.Compression
	if s.writing.Size() >= compressedFrom {
		compression.Codec = batch.LZ4
	}
	return s.writing.Finish(nil, compression, nil)
}

// sendChecked finds a topic that was truncated or restored before it writes to it. A claim from
// the lost part would tell of a log that the target no longer has.
func (s *Store) sendChecked(ctx context.Context, route kafka.Route, writes []write) error {
	if s.lastTryFailed {
		if _, err := s.endOffset(ctx, route); err != nil {
			return err
		}
	}

	offset, err := s.send(ctx, route, writes)
	s.lastTryFailed = err != nil
	switch {
	case errors.Is(err, kafka.ErrEndsEarly):
		return s.confirmGone(ctx, route)
	case err != nil:
		return err
	case offset < 0:
		return nil // a duplicate whose place the broker no longer knows
	case offset < s.endBeforeBatch:
		return s.confirmGone(ctx, route)
	default:
		s.noteEnd(offset + int64(len(writes)))
		return nil
	}
}

func (s *Store) send(ctx context.Context, route kafka.Route, writes []write) (int64, error) {
	if s.producer == nil {
		p, err := s.cluster.NewProducer(ctx, "")
		if err != nil {
			return 0, err
		}
		s.producer = &p
		s.sequence = 0
	}

	b, err := s.encode(writes)
	if err != nil {
		return 0, err
	}
	b.Stamp(s.producer.ID, s.producer.Epoch, claim.WireSequence(s.sequence))
	offset, err := s.cluster.ProduceBehind(ctx, route, s.knownEnd(), b)
	if kafka.Classify(err) == kafka.BadSequence {
		s.producer = nil
	}
	if err != nil {
		return 0, err
	}
	s.sequence += int64(b.Count())
	return offset, nil
}
