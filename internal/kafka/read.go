package kafka

// Reading a range of one partition. An empty answer is never taken for its end: that is also
// how a broker answers over a quota, or while it waits for tiered storage.

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"mirrord/internal/pause"
	"mirrord/spool/batch"
)

const (
	// How long a read goes on without a batch, by what the broker says.
	throttledTimeout = 2 * maxThrottle
	emptyTimeout     = 2 * time.Minute
	// cleanedAfter is how long a compacted topic's tail must stay empty to count as cleaned away.
	cleanedAfter = 5 * time.Second
	// scanTimeout is how long a Scan waits for an offset that is not readable yet.
	scanTimeout = 20 * time.Second

	readWait = 500 * time.Millisecond
)

var (
	// ErrStop is what a visitor returns to end a Scan without an error.
	ErrStop = errors.New("stop scanning")

	errEmpty = errors.New("the broker gives no records below its high watermark; " +
		"check its tiered storage or, if the topic is compacted, grant DescribeConfigs on it")
)

// Readable is the offset up to which the partition can be fetched with some options.
func (f *Fetched) Readable(opt FetchOptions) int64 {
	if opt.Committed {
		return f.Stable
	}
	return f.HighWatermark
}

// Read is FetchOne, repeated until the answer means something. If visit gets no batch, the
// log has none from the offset up to Readable, which may be no further.
func (c *Cluster) Read(ctx context.Context, opt FetchOptions, want Want, visit func(*Fetched) error) error {
	opt.Wait = readWait
	began := time.Now()
	emptySince := began
	var backoff pause.Backoff
	for {
		var readable int64
		err := c.FetchOne(ctx, opt, want, func(f *Fetched) error {
			readable = f.Readable(opt)
			if len(f.Batches) == 0 && want.Offset < readable {
				return errEmpty
			}
			return visit(f)
		})

		switch {
		case errors.Is(err, errUnanswered):
			// We are over a quota, and the fetch has waited as it was told.
			emptySince = time.Now()
			if time.Since(began) > throttledTimeout {
				return fmt.Errorf("a quota has held the fetch back for %s; raise consumer_byte_rate for client id %q", throttledTimeout, c.clientID)
			}
		case !errors.Is(err, errEmpty) || time.Since(emptySince) > emptyTimeout:
			return err
		case time.Since(emptySince) > cleanedAfter && c.tailIsCleaned(ctx, want.Route, readable):
			return visit(&Fetched{Stable: readable, HighWatermark: readable})
		}

		if !backoff.Wait(ctx) {
			return context.Cause(ctx)
		}
	}
}

// tailIsCleaned reports whether the cleaner explains a log that has no batch before its end.
// Older brokers leave none there. Kafka never tiers a compacted topic.
func (c *Cluster) tailIsCleaned(ctx context.Context, route Route, end int64) bool {
	configs := c.TopicSettings(ctx, []string{route.Topic})[route.Topic]
	if !strings.Contains(configs.Effective["cleanup.policy"], "compact") {
		return false
	}

	lastIsGone := false
	err := c.FetchOne(ctx, FetchOptions{MaxBytes: 1}, Want{Route: route, Offset: end - 1, LastEpoch: -1}, func(f *Fetched) error {
		lastIsGone = len(f.Batches) == 0
		return nil
	})
	return err == nil && lastIsGone
}

// Scan visits every checked v2 batch, markers too, that overlaps [from, to).
// With math.MaxInt64 for to, it goes on until visit returns ErrStop.
func (c *Cluster) Scan(ctx context.Context, route Route, from, to int64, visit func(batch.Batch) error) error {
	opt := FetchOptions{MaxBytes: int32(min(to-from, 1023) << 10)}
	moved := time.Now()

	for from < to {
		before := from
		err := c.Read(ctx, opt, Want{Route: route, Offset: from, LastEpoch: -1}, func(f *Fetched) error {
			if len(f.Batches) == 0 {
				from = max(from, f.HighWatermark)
			}
			return scanBatches(f.Batches, &from, to, visit)
		})

		switch {
		case errors.Is(err, ErrStop):
			return nil
		case err != nil:
			return fmt.Errorf("read %s at offset %d: %w", route.TopicPartition, from, err)
		case from > before:
			moved = time.Now()
		case time.Since(moved) > scanTimeout:
			return fmt.Errorf("read %s: offset %d did not appear within %s", route.TopicPartition, from, scanTimeout)
		}
	}
	return nil
}

func scanBatches(data []byte, next *int64, to int64, visit func(batch.Batch) error) error {
	for {
		b, rest, err := batch.Split(data)
		if b == nil {
			return err
		}
		data = rest

		if b.Legacy() {
			*next = b.BaseOffset() + 1
			continue
		}
		if b.BaseOffset() >= to {
			return ErrStop
		}
		if err := b.Check(); err != nil {
			return err
		}

		*next = b.EndOffset()
		if err := visit(b); err != nil {
			return err
		}
	}
}
