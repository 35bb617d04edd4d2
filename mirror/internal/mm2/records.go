package mm2

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"mirrord/internal/kafka"
	"mirrord/mirror/internal/state"
	"mirrord/spool/batch"
)

// HeartbeatsTopic is the same on every cluster.
const HeartbeatsTopic = "heartbeats"

var be = binary.BigEndian

func appendString(dst []byte, text string) []byte {
	return append(be.AppendUint16(dst, uint16(len(text))), text...)
}

func cutString(data []byte) (text string, rest []byte) {
	if len(data) < 2 || len(data)-2 < int(be.Uint16(data)) {
		return "", nil
	}
	end := 2 + int(be.Uint16(data))
	return string(data[2:end]), data[end:]
}

func parseCheckpoint(key, value []byte) (place Place, c state.Checkpoint, ok bool) {
	place.Group, key = cutString(key)
	if place.Topic, key = cutString(key); len(key) != 4 || len(value) < 18 || be.Uint16(value) != 0 {
		return place, c, false
	}
	place.Partition, c = int32(be.Uint32(key)), state.Checkpoint{Source: int64(be.Uint64(value[2:])), Target: int64(be.Uint64(value[10:]))}
	return place, c, c.Source >= 0 && c.Target >= 0
}

// Checkpoint makes the record that RemoteClusterUtils translates a group by.
func Checkpoint(place Place, c state.Checkpoint) batch.Record {
	key := be.AppendUint32(appendString(appendString(nil, place.Group), place.Topic), uint32(place.Partition))
	value := be.AppendUint64(be.AppendUint64([]byte{0, 0}, uint64(c.Source)), uint64(c.Target))
	return batch.NewRecord(0, time.Now().UnixMilli(), key, appendString(value, ""))
}

// Heartbeat makes a heartbeat of this moment.
func Heartbeat(source, target string) batch.Record {
	now := time.Now().UnixMilli()
	return batch.NewRecord(0, now, appendString(appendString(nil, source), target), be.AppendUint64([]byte{0, 0}, uint64(now)))
}

// Emit writes records to a compacted topic of one partition, which it makes if need be.
func Emit(ctx context.Context, c *kafka.Cluster, topic string, records ...batch.Record) error {
	route, err := c.Metadata().Route(kafka.TopicPartition{Topic: topic})
	if err != nil {
		if route, err = create(ctx, c, topic); err != nil {
			return err
		}
	}
	var w batch.Workspace
	for i, record := range records {
		record.Offset = int64(w.Count())
		if w.Add(&record); w.Size() < 256<<10 && i+1 < len(records) {
			continue
		}
		b, err := w.Finish(nil, batch.Compression{}, nil)
		if err == nil {
			_, err = c.ProduceOne(ctx, route, b)
		}
		if err != nil {
			_, _ = c.Refresh(ctx) // its leader may have moved
			return fmt.Errorf("write to %s on %s: %w", topic, c.Name, err)
		}
	}
	return nil
}

func create(ctx context.Context, c *kafka.Cluster, topic string) (kafka.Route, error) {
	meta, err := c.Refresh(ctx)
	if err == nil && meta.Topics[topic] == nil {
		wanted := kafka.NewTopic{Name: topic, Partitions: 1, Replicas: int16(min(3, len(meta.Brokers))), Settings: map[string]string{"cleanup.policy": "compact"}}
		if err = c.CreateTopics(ctx, []kafka.NewTopic{wanted})[topic]; err == nil {
			meta, err = c.Refresh(ctx)
		}
	}
	if err != nil {
		return kafka.Route{}, fmt.Errorf("find or create %s on %s: %w", topic, c.Name, err)
	}
	return meta.Route(kafka.TopicPartition{Topic: topic})
}
