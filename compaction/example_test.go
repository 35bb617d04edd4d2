package compaction_test

import (
	"context"
	"fmt"
	"os"
	"time"

	"mirrord/compaction"
	"mirrord/spool"
	"mirrord/spool/batch"
)

const expansionLimit = 1 << 20

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// A round of the cleaner keeps the last record of each key, at its own offset.
func ExampleCleaner_Step() {
	dir, err := os.MkdirTemp("", "compaction-example-")
	check(err)
	defer os.RemoveAll(dir)

	s, err := spool.Open(spool.Options{Dir: dir, MaxBytes: 64 << 20, SegmentBytes: 1 << 20})
	check(err)
	prices, err := s.Create("", spool.Identity{Source: "east", Topic: "prices", Generation: 1}, 0)
	check(err)

	workspace := batch.NewWorkspace(expansionLimit)
	for offset, key := range []string{"apple", "pear", "apple"} {
		record := batch.NewRecord(int64(offset), time.Now().UnixMilli(), []byte(key), []byte("a price"))
		workspace.Add(&record)
	}
	data, err := workspace.Finish(nil, batch.Compression{}, nil)
	check(err)
	check(prices.Append(0, data))
	check(prices.Roll()) // the active segment is never compacted

	cleaner := compaction.New(compaction.Options{
		Threads:        1,
		DedupeBytes:    1 << 20,
		ExpansionLimit: expansionLimit,
		Candidates:     func() []compaction.Candidate { return []compaction.Candidate{{Log: prices}} },
	})
	cleaner.Step(context.Background())

	printKeys := func(b batch.Batch) error {
		records, err := workspace.Decode(b)
		check(err)

		var record batch.Record
		for records.Next(&record) {
			key, _, err := record.KeyValue()
			check(err)
			fmt.Println(record.Offset, string(key))
		}
		return records.Err()
	}
	check(new(spool.Scanner).Scan(prices, prices.Segments()[0], 0, printKeys))
	check(s.Close())
	// Output:
	// 1 pear
	// 2 apple
}
