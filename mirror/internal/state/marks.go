package state

// The offset map of a topic whose records are placed by key.

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"mirrord/internal/kafka"
)

// maxMarks bounds a topic's marks. Older ones lie further and further apart.
const maxMarks = 128

// Marks holds the marks of a target topic.
const Marks Note[Mark] = "mark"

// Mark says that every record from Source on lands at or after Target.
type Mark struct {
	Time     time.Time     `json:"time"`
	TargetID kafka.TopicID `json:"target_id,omitempty"`
	// Source leaves out the partitions of which nothing has been sent.
	Source map[int32]int64 `json:"source"`
	Target []int64         `json:"target"` // by partition
	// Lineage adds up those of the lanes.
	Lineage int `json:"lineage,omitempty"`
}

// Trail is a topic's marks, from old to new.
type Trail []Mark

// Trail gives the marks of a lane's target topic, which has the given id.
func (s *Store) Trail(lane Lane, id kafka.TopicID) Trail {
	all := slices.SortedFunc(maps.Values(Marks.All(s, lane.Source, lane.TargetTopic)), func(a, b Mark) int { return a.Time.Compare(b.Time) })
	return slices.DeleteFunc(all, func(m Mark) bool { return m.TargetID.Differs(id) })
}

// Extend queues a mark, and the removal of the one that is missed least.
func (t Trail) Extend(s *Store, lane Lane, m Mark) Trail {
	item := func(m Mark) string { return strconv.FormatInt(m.Time.UnixNano(), 10) }
	if len(t) > 0 && !m.Time.After(t[len(t)-1].Time) {
		m.Time = t[len(t)-1].Time.Add(1) // the clock went back
	}
	Marks.Put(s, lane.Source, lane.TargetTopic, item(m), &m)
	if t = append(t, m); len(t) <= maxMarks {
		return t
	}
	cost := func(i int) float64 { return float64(t[i+1].Time.Sub(t[i-1].Time)) / float64(m.Time.Sub(t[i].Time)) }
	least := 1
	for i := 2; i < len(t)-1; i++ {
		if cost(i) < cost(least) {
			least = i
		}
	}
	Marks.Put(s, lane.Source, lane.TargetTopic, item(t[least]), nil)
	return slices.Delete(t, least, least+1)
}

// Translate gives, by target partition, offsets from which a consumer misses no
// record at or after the given ones. With unread, a source partition that is not
// given is needed whole. It gives nil for offsets from before the first mark.
func (t Trail) Translate(offsets map[int32]int64, unread bool) (target []int64) {
	for i, m := range t {
		if target != nil && m.Lineage != t[i-1].Lineage {
			break // the offsets could be from either side of a new beginning
		}
		passed := true
		for partition, next := range m.Source {
			offset, given := offsets[partition]
			passed = passed && (given && offset >= next || !given && (!unread || next <= t[0].Source[partition]))
		}
		if passed {
			target = m.Target
		} else if target != nil {
			break
		}
	}
	return target
}
