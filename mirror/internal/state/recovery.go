package state

// What a failover needs to know of a source that is gone.

import (
	"encoding/json"
	"net/url"
	"time"
)

// Group is a source group's commits, as they were last seen.
type Group struct {
	Time    time.Time                  `json:"time"`
	Commits map[string]map[int32]int64 `json:"commits"` // by source topic and partition
}

// Report is a daemon's last word on a source.
type Report struct {
	Owner   string    `json:"owner"`
	Written time.Time `json:"written"`
	// Seen is when the source last answered, and zero if it has not in this run.
	Seen time.Time `json:"seen"`
	// Behind has the lanes that had not delivered all, by Lane.Name.
	Behind map[string]Backlog `json:"behind,omitempty"`
}

// Backlog is where a partition ended, in the spool and on the source.
type Backlog struct {
	Spooled int64 `json:"spooled"`
	End     int64 `json:"end"`
}

type groupKey struct{ source, name string }

func (v *view) applyGroup(source string, rest []string, value []byte) error {
	if len(rest) != 1 {
		return errBadKey
	}
	name, err := url.PathUnescape(rest[0])
	if err != nil {
		return errBadKey
	}
	var group Group
	return store(v.groups, groupKey{source, name}, value, &group, func() error { return json.Unmarshal(value, &group) })
}

// Groups gives a source's saved groups by name. They must not be changed.
func (v *view) Groups(source string) map[string]Group {
	v.mu.RLock()
	defer v.mu.RUnlock()
	groups := map[string]Group{}
	for key, group := range v.groups {
		if key.source == source {
			groups[key.name] = group
		}
	}
	return groups
}

// SaveGroup queues a group's commits.
func (s *Store) SaveGroup(source, name string, group Group) {
	s.put(map[string][]byte{plainKey(kindGroup, source) + "/" + url.PathEscape(name): marshal(group)})
}

// Report gives the last report on a source.
func (v *view) Report(source string) Report {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.reports[source]
}

// SaveReport queues a report.
func (s *Store) SaveReport(source string, report Report) {
	s.put(map[string][]byte{plainKey(kindReport, source): marshal(report)})
}

// Promoted reports whether a failover has promoted the lane's topic. A partition
// that has no claim follows the topic's first.
func (v *view) Promoted(lane Lane) bool {
	claim, ok := v.Current(lane)
	if !ok {
		lane.Partition = 0
		claim, _ = v.Current(lane)
	}
	return claim.Hold == Promoted
}
