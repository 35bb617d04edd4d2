package broker

// A real broker's saved data, in the layout that an embedded broker loads.

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// kfakeFormat is the version of kfake's data directory that this file writes.
	kfakeFormat = 1

	batchPrefixBytes = 12 // the base offset and the length
	transactionalBit = 0x10
	controlBit       = 0x20
)

// Metadata is what an embedded broker needs besides the logs, since it cannot read
// Kafka's metadata log. The JSON names are kfake's.
type Metadata struct {
	ClusterID string  `json:"cluster_id"`
	Topics    []Topic `json:"topics"`
}

// Topic is one topic of a saved cluster.
type Topic struct {
	Name       string            `json:"name"`
	ID         []byte            `json:"id"`
	Partitions int32             `json:"partitions"`
	Replicas   int               `json:"replicas"`
	Configs    map[string]string `json:"configs"`
}

// StartEmbedded starts an embedded broker, in the empty directory dir, on what Save wrote to
// saved. The ids and the batches stay as they are, markers included. Transactional ids are
// not carried over, so their next use gets a new producer id, as it does once they expire.
func StartEmbedded(saved string, metadata Metadata, dir string) (*kfake.Cluster, error) {
	head, err := json.Marshal(struct {
		Version int `json:"version"`
		Metadata
	}{Version: kfakeFormat, Metadata: metadata})
	if err != nil {
		return nil, err
	}

	// kfake takes the cluster id from the first file, and the topics from the second.
	err = writeFiles(dir, map[string]string{"meta.json": string(head), "topics.json": string(head)})
	if err != nil {
		return nil, err
	}

	for _, topic := range metadata.Topics {
		for partition := range topic.Partitions {
			name := fmt.Sprintf("%s-%d", topic.Name, partition)
			err := convertLog(filepath.Join(saved, name), filepath.Join(dir, "partitions", name))
			if err != nil {
				return nil, fmt.Errorf("convert the log of %s: %w", name, err)
			}
		}
	}
	return kfake.NewCluster(kfake.NumBrokers(1), kfake.DataDir(dir))
}

// convertLog copies a partition's only segment, and writes kfake's index for it.
func convertLog(from, to string) error {
	segment, err := os.ReadFile(filepath.Join(from, "00000000000000000000.log"))
	if err != nil {
		return err
	}

	var index []byte
	for rest := segment; len(rest) > 0; {
		var batch kmsg.RecordBatch
		err := batch.ReadFrom(rest)
		if err != nil {
			return err
		}
		index = append(index, indexEntry(batch)...)
		rest = rest[batchPrefixBytes+batch.Length:]
	}

	return errors.Join(writeFile(filepath.Join(to, "0.dat"), segment), writeFile(filepath.Join(to, "0.idx"), index))
}

// indexEntry is a version, a checksum, the leader epoch, a time that kfake works out
// again, and whether the batch is a transaction's data.
func indexEntry(batch kmsg.RecordBatch) []byte {
	entry := make([]byte, 15)
	entry[0] = kfakeFormat
	binary.LittleEndian.PutUint32(entry[2:], uint32(batch.PartitionLeaderEpoch))
	if batch.Attributes&(transactionalBit|controlBit) == transactionalBit {
		entry[14] = 1
	}

	entry[1] = byte(crc32.Checksum(entry[2:], crc32.MakeTable(crc32.Castagnoli)))
	return entry
}
