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
	// Origins is for source partitions that mirrors also write to, by their names. It
	// has, by cluster id, the first offset there that the group had not read.
	Origins map[string]map[string]int64 `json:"origins,omitempty"`
	// Checkpoints has MirrorMaker 2's last, by Lane.Name, for commits older than our map.
	Checkpoints map[string]Checkpoint `json:"checkpoints,omitempty"`
}

// Checkpoint says that a group at Source, or later, misses nothing from Target on.
type Checkpoint struct {
	Source int64 `json:"source"`
	Target int64 `json:"target"`
}

// Report is a daemon's last word on a source.
type Report struct {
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

// named is a group, or an owner, of one source.
type named struct{ source, name string }

func (n named) key(kind string) string {
	return plainKey(kind, n.source) + "/" + url.PathEscape(n.name)
}

func applyNamed[V Group | Report](all map[named]V, source string, rest []string, value []byte) error {
	if len(rest) != 1 {
		return errBadKey
	}
	name, err := url.PathUnescape(rest[0])
	if err != nil {
		return errBadKey
	}
	var item V
	return store(all, named{source, name}, value, &item, func() error { return json.Unmarshal(value, &item) })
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
	s.put(map[string][]byte{named{source, name}.key(kindGroup): marshal(group)})
}

// Report gives the newest report by a daemon that has held the lane. If that one
// had not seen the source, an earlier one's sight of it is filled in.
func (v *view) Report(lane Lane) (written, seen time.Time, backlog Backlog) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if v.lanes[lane] == nil {
		return written, seen, backlog
	}
	var holder *Epoch
	for _, e := range v.lanes[lane].epochs {
		if e.Fleet != "" && e.Started && (holder == nil || e.ID.Compare(holder.ID) > 0) {
			holder = e
		}
	}
	for _, e := range v.lanes[lane].epochs {
		if e.Fleet != "" && (holder == nil || MemberOf(e.Owner) != MemberOf(holder.Owner)) {
			continue // its reports leave out the lanes that have moved on
		}
		report := v.reports[named{lane.Source, e.Owner}]
		if report.Written.After(written) {
			written, backlog.Spooled = report.Written, report.Behind[lane.Name()].Spooled
		}
		if report.Seen.After(seen) {
			seen, backlog.End = report.Seen, report.Behind[lane.Name()].End
		}
	}
	backlog.End = max(backlog.End, backlog.Spooled)
	return written, seen, backlog
}

// SaveReport queues an owner's report on a source.
func (s *Store) SaveReport(source, owner string, report Report) {
	s.put(map[string][]byte{named{source, owner}.key(kindReport): marshal(report)})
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

// Drill is when a drill last passed for a source, or zero.
func (v *view) Drill(source string) time.Time {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.drills[source]
}

// SaveDrill queues the time of a drill that passed.
func (s *Store) SaveDrill(source string, passed time.Time) {
	s.put(map[string][]byte{plainKey(kindDrill, source): passed.AppendFormat(nil, time.RFC3339Nano)})
}
