package ingest

// Noticing that a tombstone may have come and gone before it was fetched. The copy would keep
// its key for good. An emptied offset does not show what it held, so only its age can tell.

import (
	"encoding/json"
	"fmt"
	"maps"
	"time"

	"mirrord/spool"
	"mirrord/spool/batch"
)

const overdueNote = "overdue"

// Overdue is the offsets [From, To) of a log. They were fetched later than delete.retention.ms
// after they had arrived, and the source's cleaner had been at them.
type Overdue struct {
	Log  string `json:"log"`
	From int64  `json:"from"`
	To   int64  `json:"to"`
}

// ShowsCleaning reports a batch that lacks records, or that was expected to begin earlier.
func ShowsCleaning(b batch.Batch, expected int64) bool {
	if b.Legacy() || b.EndOffset() <= expected {
		return false
	}
	return b.BaseOffset() > expected || !b.Control() && int64(b.Count()) < b.Span()
}

// checkTombstones takes the first emptied offset of a fetch, or -1. What it finds is stored, and
// the lanes are told, before any of them can get past that offset.
func (p *Partition) checkTombstones(log *spool.Log, cleaned int64) error {
	retention := p.Policy().TombstoneRetention
	if cleaned < 0 || retention == nil {
		return nil
	}
	end, late := p.overdueUpTo(log, cleaned, *retention)
	if !late {
		return nil
	}

	v := p.View()
	overdue := &Overdue{Log: log.Identity().ID, From: cleaned, To: end}
	if known := v.Overdue; known != nil && known.Log == overdue.Log {
		if cleaned < known.To {
			return nil
		}
		overdue.From = known.From // some lane has yet to record that
	}
	if err := p.source.saveOverdue(p, overdue); err != nil {
		return fmt.Errorf("note that tombstones may have expired: %w", err)
	}

	for _, s := range p.subscribers() {
		s.Recheck()
	}
	return nil
}

// undated is the offsets below end, which may have arrived at any time from since on.
type undated struct {
	end   int64
	since time.Time
}

// Backdate is for offsets of the latest generation whose arrival this spool has not seen, or has forgotten.
func (p *Partition) Backdate(end int64, since time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()

	if p.undated.end == 0 || since.Before(p.undated.since) {
		p.undated.since = since
	}
	p.undated.end = max(p.undated.end, end)
}

// overdueUpTo reports whether an offset may have waited for longer than retention, and where the
// offsets end of which that is suspected.
func (p *Partition) overdueUpTo(log *spool.Log, offset int64, retention time.Duration) (end int64, late bool) {
	arrived := time.UnixMilli(p.Arrival(log, offset).From)

	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(arrived) > retention {
		return max(p.view.End, offset+1), true
	}
	return p.undated.end, offset < p.undated.end && time.Since(p.undated.since) > retention
}

func (s *Source) saveOverdue(changed *Partition, overdue *Overdue) error {
	s.savingOverdue.Lock()
	defer s.savingOverdue.Unlock()

	note := map[string]*Overdue{changed.String(): overdue}
	for _, p := range s.Partitions() {
		if p != changed {
			note[p.String()] = p.View().Overdue
		}
	}
	maps.DeleteFunc(note, func(_ string, o *Overdue) bool { return o == nil })

	data, _ := json.Marshal(note) // numbers and names cannot fail to marshal
	if err := s.Spool.SaveNote(s.cluster.Name, overdueNote, data); err != nil {
		return err
	}

	changed.mu.Lock()
	defer changed.mu.Unlock()
	changed.overdue = overdue
	return nil
}

// readOverdue gives none if the note cannot be read, and logs that.
func readOverdue(opt Options) map[string]*Overdue {
	var saved map[string]*Overdue
	data, err := opt.Spool.Note(opt.Cluster.Name, overdueNote)
	if data != nil {
		err = json.Unmarshal(data, &saved)
	}
	if err != nil {
		opt.Log.Warn("cannot read which tombstones may have expired", "error", err, "remedy", "run `mirrord verify` on the compacted topics")
		return nil
	}
	return saved
}
