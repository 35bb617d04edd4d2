package state

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"mirrord/spool/batch"
)

const (
	maxBacklogBytes = 48 << 20
	entryOverhead   = 128
)

// backlog is records that are read and not yet applied. It keeps each key's last, as
// the broker's cleaner would, since parsing the others is most of the work of a start.
type backlog struct {
	last  map[string]*entry
	bytes int
	next  int64
}

type entry struct {
	offset int64
	key    string
	value  []byte
}

func (b *backlog) add(w *batch.Workspace, read batch.Batch) error {
	records, err := w.Decode(read)
	if err != nil {
		return err
	}

	var r batch.Record
	for !read.Control() && records.Next(&r) {
		key, value, err := r.KeyValue()
		if err != nil {
			return fmt.Errorf("record %d: %w", r.Offset, err)
		}
		b.set(r.Offset, key, value)
	}
	if err := records.Err(); err != nil {
		return err
	}
	b.next = read.EndOffset()
	return nil
}

func (b *backlog) set(offset int64, key, value []byte) {
	if b.last == nil {
		b.last = map[string]*entry{}
	}
	e := b.last[string(key)]
	if e == nil {
		e = &entry{key: string(key)}
		b.last[e.key] = e
		b.bytes += len(key) + entryOverhead
	}

	b.bytes += len(value) - len(e.value)
	e.offset = offset
	if len(value) == 0 {
		e.value = slices.Clone(value) // null and empty stay distinct
	} else {
		e.value = append(e.value[:0], value...)
	}
}

// take empties the backlog, and gives its records in order and the offset after them.
func (b *backlog) take() (records []*entry, next int64) {
	records = slices.SortedFunc(maps.Values(b.last), func(x, y *entry) int { return cmp.Compare(x.offset, y.offset) })
	next = b.next
	*b = backlog{}
	return records, next
}
