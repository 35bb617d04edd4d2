package offsetmap

// The offset map of a topic whose records are partitioned by key.

import (
	"slices"
	"time"

	"mirrord/internal/kafka"
)

// maxMarks bounds a topic's marks. Older ones lie further and further apart.
const maxMarks = 128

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

// Marks is a topic's marks, from old to new.
type Marks []Mark

// Last is the newest mark. There must be one.
func (all Marks) Last() Mark { return all[len(all)-1] }

// Add appends a mark. If that makes too many, it removes the one that is missed least.
func (all Marks) Add(mark Mark) (extended Marks, removed *Mark) {
	if len(all) > 0 && !mark.Time.After(all.Last().Time) {
		mark.Time = all.Last().Time.Add(1) // the clock went back
	}
	all = append(all, mark)
	if len(all) <= maxMarks {
		return all, nil
	}

	// cost is the hole that a mark would leave, as a part of its age.
	cost := func(i int) float64 {
		return float64(all[i+1].Time.Sub(all[i-1].Time)) / float64(mark.Time.Sub(all[i].Time))
	}
	least := 1
	for i := 2; i < len(all)-1; i++ {
		if cost(i) < cost(least) {
			least = i
		}
	}
	removed = new(all[least])
	return slices.Delete(all, least, least+1), removed
}

// Translate gives, by target partition, offsets from which a consumer misses no
// record at or after the given ones. With unread, a source partition that is not
// given is needed whole. It gives nil for offsets from before the first mark.
func (all Marks) Translate(offsets map[int32]int64, unread bool) (target []int64) {
	for i, mark := range all {
		if target != nil && mark.Lineage != all[i-1].Lineage {
			break // the offsets could be from either side of a new beginning
		}
		if all.passed(mark, offsets, unread) {
			target = mark.Target
		} else if target != nil {
			break
		}
	}
	return target
}

// passed reports whether a consumer at the offsets has read all that lies before a mark.
func (all Marks) passed(mark Mark, offsets map[int32]int64, unread bool) bool {
	for partition, next := range mark.Source {
		offset, given := offsets[partition]
		if given && offset < next {
			return false
		}
		if !given && unread && next > all[0].Source[partition] {
			return false
		}
	}
	return true
}
