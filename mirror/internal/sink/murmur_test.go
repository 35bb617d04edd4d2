package sink

import (
	"math"
	"testing"
)

// The hashes are those of UtilsTest.testMurmur2 in Kafka's Java client.
func TestKeysArePartitionedAsInJava(t *testing.T) {
	for key, hash := range map[string]int32{
		"21":                         -973932308,
		"foobar":                     -790332482,
		"a-little-bit-long-string":   -985981536,
		"a-little-bit-longer-string": -1486304829,
		"lkjh234lh9fiuh90y23oiuhsafujhadof229phr9h19h89h8": -58897971,
		"abc": 479470107,
	} {
		for _, partitions := range []int32{1, 12, math.MaxInt32} {
			want := (hash & math.MaxInt32) % partitions
			if got := partitionOf([]byte(key), partitions); got != want {
				t.Errorf("%q goes to %d of %d partitions, want %d", key, got, partitions, want)
			}
		}
	}
}
