package state

// Consumer groups, and the drills that tried moving them.

import "time"

// Group is a source group's committed offsets, as they were last seen.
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

// SaveGroup queues a group's committed offsets or, if it has none, its removal.
func (s *Store) SaveGroup(source, name string, group Group) {
	var value []byte
	if len(group.Commits) > 0 {
		value = marshal(group)
	}
	s.putOne(named{source: source, name: name}.key(kindGroup), value)
}

func (v *view) applyDrill(source string, value []byte) error {
	if value == nil {
		delete(v.drills, source)
		return nil
	}

	var passed time.Time
	if err := passed.UnmarshalText(value); err != nil {
		return err
	}
	v.drills[source] = passed
	return nil
}

// Drill is when a drill last passed for a source, or zero.
func (v *view) Drill(source string) time.Time {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.drills[source]
}

// SaveDrill queues the time of a drill that passed.
func (s *Store) SaveDrill(source string, passed time.Time) {
	s.putOne(plainKey(kindDrill, source), passed.AppendFormat(nil, time.RFC3339Nano))
}
