package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"mirrord/config"
	"mirrord/internal/clusters"
	"mirrord/internal/control"
	"mirrord/internal/kafka"
	"mirrord/spool/batch"
)

const (
	// sampledPartitions bounds the partitions of one topic that are read.
	sampledPartitions = 8
	mergedBytes       = 960 << 10
)

// Estimate is what recompression and compaction would make of a topic's sample.
type Estimate struct {
	Source     string `json:"source"`
	Topic      string `json:"topic"`
	Records    int64  `json:"records"`
	Batches    int64  `json:"batches"`
	Bytes      int64  `json:"bytes"`       // as the source stores the sample
	PlainBytes int64  `json:"plain_bytes"` // uncompressed
	// CompactionSaves is the share of the sample that later records in it supersede.
	CompactionSaves float64 `json:"compaction_saves"`
	Codecs          []Trial `json:"codecs"`
}

// Trial is one codec on the sample.
type Trial struct {
	Codec    string  `json:"codec"`
	PerBatch Measure `json:"batch_by_batch"`
	Merged   Measure `json:"merged"`
}

// Measure is an output's size, and how fast one core made it from plain bytes.
type Measure struct {
	Bytes          int64   `json:"bytes"`
	BytesPerSecond float64 `json:"bytes_per_second"`
	took           time.Duration
}

// Estimates samples up to sample plain bytes of each selected source topic.
func Estimates(ctx context.Context, cfg *config.Config, selection control.Selection, sample int64, progress func(done, total int)) ([]Estimate, error) {
	all := []Estimate{}
	for _, name := range slices.Sorted(maps.Keys(cfg.Clusters)) {
		mirrors := slices.DeleteFunc(slices.Clone(cfg.Mirrors), func(m config.Mirror) bool { return m.Source != name })
		if len(mirrors) == 0 || selection.Source != "" && selection.Source != name {
			continue
		}
		cluster := kafka.NewCluster(clusters.Options(cfg, name, cfg.Memory/4, nil))
		defer cluster.Close()
		meta, err := cluster.Refresh(ctx)
		if err != nil {
			return nil, err
		}
		topics := slices.DeleteFunc(slices.Sorted(maps.Keys(meta.Topics)), func(topic string) bool {
			return selection.Topic != "" && selection.Topic != topic || !slices.ContainsFunc(mirrors, func(m config.Mirror) bool {
				selected, _ := m.Topics.Match(topic)
				return selected
			})
		})
		for i, topic := range topics {
			progress(i, len(topics))
			e := newEstimator(name, topic, int(cfg.Memory/8))
			if err := e.run(ctx, cluster, selection, sample); err != nil {
				return nil, fmt.Errorf("sample %s: %w", topic, err)
			}
			all = append(all, e.Estimate)
		}
	}
	return all, nil
}

type estimator struct {
	Estimate
	space      *batch.Workspace
	merging    []batch.Workspace // by codec
	encoded    []byte
	seed       maphash.Seed
	latest     map[uint64]int // record sizes by the hash of their keys
	superseded int64
	bodies     int64
}

func newEstimator(source, topic string, limit int) *estimator {
	e := &estimator{Estimate: Estimate{Source: source, Topic: topic}, space: batch.NewWorkspace(limit), seed: maphash.MakeSeed()}
	for codec := batch.None; codec <= batch.Zstd; codec++ {
		e.Codecs = append(e.Codecs, Trial{Codec: codec.String()})
	}
	e.merging = make([]batch.Workspace, len(e.Codecs))
	return e
}

func (e *estimator) run(ctx context.Context, cluster *kafka.Cluster, selection control.Selection, sample int64) error {
	var partitions []kafka.TopicPartition
	for i := range cluster.Metadata().Topics[e.Topic].Leaders {
		if selection.Selects(e.Source, e.Topic, int32(i)) {
			partitions = append(partitions, kafka.TopicPartition{Topic: e.Topic, Partition: int32(i)})
		}
	}
	spans := cluster.Spans(ctx, partitions)
	partitions = slices.DeleteFunc(partitions, func(tp kafka.TopicPartition) bool { return spans[tp].Err == nil && spans[tp].Start == spans[tp].End })
	partitions = partitions[:min(len(partitions), sampledPartitions)]
	for i, tp := range partitions {
		route, err := cluster.Metadata().Route(tp)
		if err = cmp.Or(err, spans[tp].Err); err == nil {
			err = e.samplePartition(ctx, cluster, route, spans[tp], sample*int64(i+1)/int64(len(partitions)))
		}
		if err != nil {
			return err
		}
	}
	e.CompactionSaves = float64(e.superseded) / float64(max(1, e.bodies))
	for i := range e.Codecs {
		for _, m := range []*Measure{&e.Codecs[i].PerBatch, &e.Codecs[i].Merged} {
			m.BytesPerSecond = float64(e.PlainBytes) / max(m.took, time.Microsecond).Seconds()
		}
	}
	return nil
}

// samplePartition reads the newest records, which are the most like those to
// come, until the sample has grown to upTo.
func (e *estimator) samplePartition(ctx context.Context, cluster *kafka.Cluster, route kafka.Route, span kafka.Span, upTo int64) error {
	const probe = 100
	var records, bytes int64
	err := cluster.Scan(ctx, route, max(span.Start, span.End-probe), span.End, func(b batch.Batch) error {
		decoded, err := e.space.Decode(b)
		records, bytes = records+b.Span(), bytes+int64(batch.HeaderSize+decoded.Size())
		return err
	})
	if err != nil {
		return err
	}
	e.latest = map[uint64]int{}
	from := max(span.Start, span.End-1-(upTo-e.PlainBytes)/max(1, bytes/max(1, records)))
	err = cluster.Scan(ctx, route, from, span.End, func(b batch.Batch) error {
		if e.PlainBytes >= upTo {
			return kafka.ErrStop
		} else if b.Control() || b.Count() == 0 {
			return nil
		}
		return e.add(b)
	})
	for codec := range e.merging {
		err = errors.Join(err, e.finish(&e.merging[codec], codec, &e.Codecs[codec].Merged))
	}
	return err
}

func (e *estimator) add(b batch.Batch) error {
	records, err := e.space.Decode(b)
	if err != nil {
		return err
	}
	e.Batches, e.Records = e.Batches+1, e.Records+int64(b.Count())
	e.Bytes, e.PlainBytes = e.Bytes+int64(len(b)), e.PlainBytes+int64(batch.HeaderSize+records.Size())
	var r batch.Record
	for codec := range e.Codecs {
		merging := &e.merging[codec]
		for it := records; it.Next(&r); {
			r.Offset = int64(merging.Count())
			merging.Add(&r)
			r.Offset = int64(e.space.Count())
			e.space.Add(&r)
		}
		if err = errors.Join(err, e.finish(e.space, codec, &e.Codecs[codec].PerBatch)); merging.Size() >= mergedBytes {
			err = errors.Join(err, e.finish(merging, codec, &e.Codecs[codec].Merged))
		}
	}
	for records.Next(&r) {
		if key, _, _ := r.KeyValue(); key != nil {
			hash := maphash.Bytes(e.seed, key)
			e.superseded, e.latest[hash] = e.superseded+int64(e.latest[hash]), r.Size()
		}
		e.bodies += int64(r.Size())
	}
	return cmp.Or(err, records.Err())
}

func (e *estimator) finish(w *batch.Workspace, codec int, m *Measure) (err error) {
	if w.Count() == 0 {
		return nil
	}
	began := time.Now()
	e.encoded, err = w.Finish(e.encoded[:0], batch.Compression{Codec: batch.Codec(codec)}, nil)
	m.Bytes, m.took = m.Bytes+int64(len(e.encoded)), m.took+time.Since(began)
	return err
}
