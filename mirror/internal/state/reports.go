package state

// What each daemon leaves on the target about the lanes that are behind.

import (
	"fmt"
	"hash/crc32"
	"time"

	"mirrord/mirror/internal/claim"
)

const (
	// A report is split into parts of about reportPartBytes, so that no number of lanes makes a
	// record too large. A lane takes backlogBytes beside its name.
	reportPartBytes = 1 << 10
	backlogBytes    = 48
)

// Report is a daemon's last word on a source, for a failover after the source is gone.
type Report struct {
	Written time.Time `json:"written"`
	// Seen is when the source last answered, and zero if it has not in this run.
	Seen time.Time `json:"seen"`
	// Behind has the lanes that had not delivered all, by Lane.Name.
	Behind map[string]Backlog `json:"behind,omitempty"`
	// Parts, unless it is 0, is the number of records that the report is split into.
	Parts int `json:"parts,omitempty"`
}

// Backlog is where a partition ended, in the spool and on the source.
type Backlog struct {
	Spooled int64 `json:"spooled"`
	End     int64 `json:"end"`
}

// SaveReport queues an owner's report on a source.
func (s *Store) SaveReport(source, owner string, report Report) {
	parts := report.split()
	records := map[string][]byte{}
	for i, part := range parts {
		records[reportPart(source, owner, i).key(kindReport)] = marshal(part)
	}

	s.mu.RLock()
	for i := len(parts); !s.reports[reportPart(source, owner, i)].Written.IsZero(); i++ {
		records[reportPart(source, owner, i).key(kindReport)] = nil
	}
	s.mu.RUnlock()
	s.put(records)
}

func reportPart(source, owner string, part int) named {
	if part == 0 {
		return named{source: source, name: owner}
	}
	return named{source: source, name: fmt.Sprint(owner, "#", part)}
}

// split gives a power of two of parts, so that their number seldom changes.
func (r Report) split() []Report {
	size := 0
	for name := range r.Behind {
		size += len(name) + backlogBytes
	}
	count := 1
	for count*reportPartBytes < size {
		count *= 2
	}
	if count == 1 {
		return []Report{r}
	}

	parts := make([]Report, count)
	for i := range parts {
		parts[i] = Report{Written: r.Written, Seen: r.Seen, Behind: map[string]Backlog{}, Parts: count}
	}
	for name, backlog := range r.Behind {
		parts[partOf(name, count)].Behind[name] = backlog
	}
	return parts
}

func partOf(laneName string, parts int) int {
	return int(crc32.ChecksumIEEE([]byte(laneName)) % uint32(max(1, parts)))
}

// reportOn gives the part of an owner's report that speaks for a lane. It gives none while the
// parts are of different splits, since a lane that is left out counts as delivered. It needs v.mu.
func (v *view) reportOn(lane claim.Lane, owner string) Report {
	parts := v.reports[reportPart(lane.Source, owner, 0)].Parts
	part := v.reports[reportPart(lane.Source, owner, partOf(lane.Name(), parts))]
	if part.Parts != parts {
		return Report{}
	}
	return part
}

// LaneReport is one lane's part of the reports.
type LaneReport struct {
	Written, Seen time.Time
	Backlog
}

// Report gives the newest report by a daemon that has held the lane. If that one
// had not seen the source, an earlier one's sight of it is filled in.
func (v *view) Report(lane claim.Lane) LaneReport {
	v.mu.RLock()
	defer v.mu.RUnlock()

	var newest LaneReport
	records := v.lanes[lane]
	if records == nil {
		return newest
	}

	holder := records.fleetHolder()
	for _, e := range records.epochs {
		if e.Fleet != "" && claim.MemberOf(e.Owner) != holder {
			continue // its reports leave out the lanes that have moved on
		}

		report := v.reportOn(lane, e.Owner)
		if report.Written.After(newest.Written) {
			newest.Written = report.Written
			newest.Spooled = report.Behind[lane.Name()].Spooled
		}
		if report.Seen.After(newest.Seen) {
			newest.Seen = report.Seen
			newest.End = report.Behind[lane.Name()].End
		}
	}
	newest.End = max(newest.End, newest.Spooled)
	return newest
}

// fleetHolder names the daemon of a fleet that has last held the lane, or none.
func (r *laneRecords) fleetHolder() string {
	var holder *claim.Epoch
	for _, e := range r.epochs {
		if e.Fleet != "" && e.Started && (holder == nil || e.ID.Compare(holder.ID) > 0) {
			holder = e
		}
	}
	if holder == nil {
		return ""
	}
	return claim.MemberOf(holder.Owner)
}
