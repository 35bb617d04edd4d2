package audit

import (
	"context"
	"fmt"
	"math"

	"mirrord/internal/kafka"
	"mirrord/internal/memory"
	"mirrord/mirror/internal/ingest"
	"mirrord/spool/batch"
)

// exhausted is the offset of a stream that has ended.
const exhausted = math.MaxInt64

// stream reads a partition's committed records in [from, to), one at a time.
type stream struct {
	batch.Record // the current one
	err          error

	cluster  *kafka.Cluster
	workshop *memory.Workshop
	route    kafka.Route
	from, to int64
	buf      []byte
	batches  []byte
	space    *batch.Workspace
	records  batch.Records
}

// next moves to the next record.
func (s *stream) next(ctx context.Context) {
	for s.err == nil {
		switch {
		case s.records.Next(&s.Record):
			if s.Offset >= s.to {
				s.Offset = exhausted
			}
			return
		case s.records.Err() != nil:
			s.err = s.records.Err()
		case len(s.batches) > 0:
			b := batch.Batch(s.batches[:batch.Batch(s.batches).Size()])
			s.batches = s.batches[len(b):]
			s.records, s.err = s.space.Decode(b)
		case s.from >= s.to:
			s.Offset = exhausted
			return
		default:
			got, err := ingest.ReadCommitted(ctx, s.cluster, s.workshop, s.route, s.from, s.to, s.buf[:0])
			if err != nil {
				s.err = fmt.Errorf("read %s on %s at offset %d: %w", s.route.TopicPartition, s.cluster.Name, s.from, err)
			}
			s.buf, s.batches, s.from = got.Batches, got.Batches, got.Next
		}
	}
	s.Offset = exhausted
}
