package state

// The daemons that write to a target: their signs of life, their reports and their producer ids.

import (
	"strconv"
	"time"

	"mirrord/mirror/internal/claim"
)

const ownerMemory = 7 * 24 * time.Hour

type owner struct {
	wrote time.Time // by its clock
	seen  time.Time // by ours
}

func (v *view) applyOwner(name string, value []byte) error {
	if value == nil {
		delete(v.owners, name)
		return nil
	}

	o := owner{seen: time.Now()}
	if err := o.wrote.UnmarshalText(value); err != nil {
		return err
	}
	v.owners[name] = o
	return nil
}

// Beat queues a sign of life, by which other daemons know not to take an
// owner's lanes back.
func (s *Store) Beat(owner string) {
	s.putOne(plainKey(kindOwner, owner), time.Now().UTC().AppendFormat(nil, time.RFC3339Nano))
}

// Silence is how long an owner has not been heard from, by our own clock.
func (v *view) Silence(name string) time.Duration {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return time.Since(v.owners[name].seen)
}

// Age is how long ago an owner last gave a sign of life, going by its own clock.
func (v *view) Age(name string) time.Duration {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return time.Since(v.owners[name].wrote)
}

// ForgetOwners queues the removal of signs of life and reports that are long past.
func (s *Store) ForgetOwners() {
	s.mu.RLock()
	defer s.mu.RUnlock()

	for name, report := range s.reports {
		if time.Since(report.Written) > ownerMemory {
			s.putOne(name.key(kindReport), nil)
		}
	}
	for name, o := range s.owners {
		if time.Since(o.wrote) > ownerMemory {
			s.putOne(plainKey(kindOwner, name), nil)
		}
	}
}

func (v *view) applyProducer(name string) error {
	id, err := strconv.ParseInt(name, 10, 64)
	if err != nil {
		return errBadKey
	}
	v.producers[id] = true
	return nil
}

// Register queues the note that a producer id is a mirror's. It is kept for good.
func (s *Store) Register(producer int64) {
	if !s.Mirrored(producer) {
		s.putOne(plainKey(kindProducer, strconv.FormatInt(producer, 10)), []byte("{}"))
	}
}

// Mirrored reports whether a producer id on this cluster belongs to a mirror.
func (v *view) Mirrored(producer int64) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.producers[producer]
}

// Report is a daemon's last word on a source, for a failover after the source is gone.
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

// SaveReport queues an owner's report on a source.
func (s *Store) SaveReport(source, owner string, report Report) {
	s.putOne(named{source: source, name: owner}.key(kindReport), marshal(report))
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

		report := v.reports[named{source: lane.Source, name: e.Owner}]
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
