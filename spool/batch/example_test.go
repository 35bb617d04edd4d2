package batch_test

import (
	"fmt"
	"log"

	"mirrord/spool/batch"
)

// A workspace encodes records as a batch, and decodes them again.
func ExampleWorkspace() {
	const expansionLimit = 1 << 20
	workspace := batch.NewWorkspace(expansionLimit)

	for i, value := range []string{"created", "paid"} {
		record := batch.NewRecord(int64(40+i), 0, []byte("order-1"), []byte(value))
		workspace.Add(&record)
	}
	data, err := workspace.Finish(nil, batch.Compression{}, nil)
	if err != nil {
		log.Fatal(err)
	}

	b := batch.Batch(data)
	fmt.Printf("%d records in [%d, %d)\n", b.Count(), b.BaseOffset(), b.EndOffset())

	records, err := workspace.Decode(b)
	if err != nil {
		log.Fatal(err)
	}

	var record batch.Record
	for records.Next(&record) {
		key, value, err := record.KeyValue()
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%d %s=%s\n", record.Offset, key, value)
	}
	if records.Err() != nil {
		log.Fatal(records.Err())
	}
	// Output:
	// 2 records in [40, 42)
	// 40 order-1=created
	// 41 order-1=paid
}
