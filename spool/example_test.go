package spool_test

import (
	"fmt"
	"os"

	"mirrord/spool"
	"mirrord/spool/batch"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// What is appended to a log is still there when the spool is opened again.
func Example() {
	dir, err := os.MkdirTemp("", "spool-example-")
	check(err)
	defer os.RemoveAll(dir)

	options := spool.Options{Dir: dir, MaxBytes: 64 << 20, SegmentBytes: 1 << 20}
	s, err := spool.Open(options)
	check(err)

	const start = 40
	orders, err := s.Create("", spool.Identity{Source: "east", Topic: "orders", Generation: 1}, start)
	check(err)

	var workspace batch.Workspace
	record := batch.NewRecord(start, 0, []byte("order-1"), []byte("paid"))
	workspace.Add(&record)
	data, err := workspace.Finish(nil, batch.Compression{}, nil)
	check(err)

	check(orders.Append(start, data))
	check(s.Close())

	s, err = spool.Open(options)
	check(err)

	orders = s.Logs()[0]
	header, err := orders.NewReader().Peek(start)
	check(err)

	fmt.Printf("%s holds %d record at offset %d\n", orders.Identity().Topic, header.Count(), header.BaseOffset())
	check(s.Close())
	// Output: orders holds 1 record at offset 40
}
