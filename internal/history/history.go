// Package history judges what a mirror did to one partition, and names each
// promise that it broke.
package history

import (
	"fmt"
	"slices"
	"sort"
	"strings"
)

// Promise is one of the things that mirrord promises.
type Promise string

// The promises that a history can show broken.
const (
	SameRecords  Promise = "same records"
	NoLoss       Promise = "no loss"
	NoRepeat     Promise = "no repeat"
	InOrder      Promise = "in order"
	ExactOffsets Promise = "exact offsets"
	// Meaningful is the test's own promise: that it made a history worth judging.
	Meaningful Promise = "a meaningful test"
)

// Violation is one broken promise.
type Violation struct {
	Promise Promise
	Detail  string
}

func (v Violation) String() string { return fmt.Sprintf("%s: %s", v.Promise, v.Detail) }

// Header is a record's header.
type Header struct {
	Key   string
	Value []byte
}

// Record is a record on either side. Its content must be unique in its partition.
type Record struct {
	Offset     int64
	Timestamp  int64
	Key, Value []byte
	Headers    []Header
}

// content tells null from empty.
func (r Record) content() string {
	var text strings.Builder
	field := func(b []byte) {
		fmt.Fprintf(&text, " %t:%d:", b == nil, len(b))
		text.Write(b)
	}
	fmt.Fprint(&text, r.Timestamp)
	field(r.Key)
	field(r.Value)
	for _, h := range r.Headers {
		field([]byte(h.Key))
		field(h.Value)
	}
	return text.String()
}

// Partition is one lane's history.
type Partition struct {
	// Source is every committed record that the mirror owes the target.
	Source []Record
	// Target is what a read_uncommitted consumer reads there.
	Target []Record
	// Compacted excuses a missing record if a later one has its key.
	Compacted bool
	// Translations gives target offsets by source offset.
	Translations map[int64]int64
}

// Check gives the violations, at most a few for each promise.
func (p Partition) Check() []Violation {
	c := checker{Partition: p, counts: map[Promise]int{}}
	if len(p.Source) == 0 {
		c.fail(Meaningful, "the source has no record")
	}
	c.match()
	c.checkLoss()
	c.checkTranslations()
	return c.violations
}

type checker struct {
	Partition
	delivered  map[int]int64 // target offsets by index in Source
	violations []Violation
	counts     map[Promise]int
}

func (c *checker) fail(promise Promise, detail string) {
	if c.counts[promise]++; c.counts[promise] <= 3 {
		c.violations = append(c.violations, Violation{promise, detail})
	}
}

func (c *checker) match() {
	index := make(map[string]int, len(c.Source))
	for i, r := range c.Source {
		if index[r.content()] = i; len(index) <= i {
			c.fail(Meaningful, fmt.Sprintf("source offset %d is not unique", r.Offset))
			return
		}
	}
	c.delivered = make(map[int]int64, len(c.Target))
	latest := -1
	for _, r := range c.Target {
		i, known := index[r.content()]
		first, again := c.delivered[i]
		switch {
		case !known:
			c.fail(SameRecords, fmt.Sprintf("target offset %d is no committed source record: %.120q", r.Offset, r.content()))
			continue
		case again:
			c.fail(NoRepeat, fmt.Sprintf("source offset %d is at target offsets %d and %d", c.Source[i].Offset, first, r.Offset))
			continue
		case i < latest:
			c.fail(InOrder, fmt.Sprintf("source offset %d follows %d, at target offset %d", c.Source[i].Offset, c.Source[latest].Offset, r.Offset))
		}
		c.delivered[i], latest = r.Offset, max(latest, i)
	}
}

func (c *checker) checkLoss() {
	superseded := map[string]bool{}
	for i, r := range slices.Backward(c.Source) {
		if _, ok := c.delivered[i]; !ok && (r.Key == nil || !superseded[string(r.Key)]) {
			c.fail(NoLoss, fmt.Sprintf("source offset %d is not on the target", r.Offset))
		}
		if c.Compacted && r.Key != nil {
			superseded[string(r.Key)] = true
		}
	}
}

// checkTranslations judges a translation by the record that a consumer reads
// next. Only where the target compacts may it point at no record.
func (c *checker) checkTranslations() {
	end := int64(0)
	if n := len(c.Target); n > 0 {
		end = c.Target[n-1].Offset + 1
	}
	next := make([]int64, len(c.Source)+1)
	next[len(c.Source)] = end
	for i := range slices.Backward(c.Source) {
		next[i] = next[i+1]
		if offset, ok := c.delivered[i]; ok {
			next[i] = offset
		}
	}
	for source, got := range c.Translations {
		want := next[sort.Search(len(c.Source), func(i int) bool { return c.Source[i].Offset >= source })]
		reads := got
		if at := sort.Search(len(c.Target), func(i int) bool { return c.Target[i].Offset >= got }); c.Compacted && at < len(c.Target) {
			reads = c.Target[at].Offset
		}
		if reads != want {
			c.fail(ExactOffsets, fmt.Sprintf("source offset %d translates to %d, not %d", source, got, want))
		}
	}
}
