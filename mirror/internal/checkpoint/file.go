// Package checkpoint keeps a link's checkpoint file in the spool, and finds out where
// `start` puts the lanes that have no history.
//
// The file is only a cache. It lets the spool release segments and report lag while the
// target is down. What is sent always follows from the state topic.
package checkpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"mirrord/internal/kafka"
	"mirrord/internal/status"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/ingest"
	"mirrord/mirror/internal/lane"
	"mirrord/spool"
)

const notePrefix = "target-"

// file is a link's note in the spool.
type file struct {
	header
	Lanes map[string]entry `json:"lanes"` // by claim.Lane.Name
}

type header struct {
	ClusterID string `json:"cluster_id"`
	// Began says that `start` has been applied to what existed at the first start.
	Began bool `json:"began"`
	// Joined says that the state topic has been read, and Inherited that it then
	// had our lanes already: this spool's first start was not the mirror's.
	Joined    bool `json:"joined"`
	Inherited bool `json:"inherited"`
}

// entry is a lane.Checkpoint as it is stored.
type entry struct {
	Position *claim.Position `json:"position,omitempty"`
	Filled   bool            `json:"filled,omitempty"`
	Claim    claim.ID        `json:"claim,omitzero"`
	Checked  int64           `json:"checked,omitempty"`
	Lost     int64           `json:"lost,omitempty"`
	Repeated int64           `json:"repeated,omitempty"`
	Losses   []status.Loss   `json:"losses,omitempty"`
}

func entryOf(c lane.Checkpoint) entry {
	e := entry{Filled: c.Filled, Claim: c.Claim, Checked: c.Checked, Lost: c.Lost, Repeated: c.Repeated, Losses: c.Losses}
	if c.Placed {
		e.Position = new(c.Position)
	}
	return e
}

func (e entry) checkpoint() lane.Checkpoint {
	c := lane.Checkpoint{Filled: e.Filled, Claim: e.Claim, Checked: e.Checked, Lost: e.Lost, Repeated: e.Repeated, Losses: e.Losses}
	if e.Position != nil {
		c.Position = *e.Position
		c.Placed = true
	}
	return c
}

func equal(a, b lane.Checkpoint) bool {
	p, q := a.Position, b.Position
	samePosition := p.Next == q.Next && p.Lineage == q.Lineage && p.Log == q.Log && p.TopicID == q.TopicID && slices.Equal(p.Epochs, q.Epochs)
	sameCounts := a.Lost == b.Lost && a.Repeated == b.Repeated && slices.Equal(a.Losses, b.Losses)
	sameOnTarget := a.Filled == b.Filled && a.Claim == b.Claim && a.Checked == b.Checked
	return a.Placed == b.Placed && sameOnTarget && samePosition && sameCounts
}

// read gives an empty file if the spool has none.
func read(s *spool.Spool, source, target string) (file, error) {
	f := file{}
	data, err := s.Note(source, notePrefix+target)
	if err == nil && data != nil {
		err = json.Unmarshal(data, &f)
	}
	return f, err
}

// Needs reads where a source's lanes stood when their files were last saved, by target and
// then by source partition.
func Needs(s *spool.Spool, source string) (map[string]map[kafka.TopicPartition][]ingest.Need, error) {
	names, err := s.Notes(source)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}

	all := map[string]map[kafka.TopicPartition][]ingest.Need{}
	for _, name := range names {
		target, ok := strings.CutPrefix(name, notePrefix)
		if !ok {
			continue
		}
		f, err := read(s, source, target)
		if err != nil {
			return nil, err
		}

		all[target] = map[kafka.TopicPartition][]ingest.Need{}
		for laneName, e := range f.Lanes {
			var tp kafka.TopicPartition
			_, _ = fmt.Sscan(strings.ReplaceAll(laneName, "/", " "), &tp.Topic, &tp.Partition) // we wrote the name
			all[target][tp] = append(all[target][tp], e.checkpoint().Need())
		}
	}
	return all, nil
}
