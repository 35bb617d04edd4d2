package spool

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"mirrord/internal/vfs"
)

// Retention limits what a log keeps. Passing either limit is enough, and zero
// sets none.
type Retention struct {
	Age   time.Duration
	Bytes int64
}

// Expired gives the offset below which whole segments are past retention. As in
// Kafka, a segment is past the size limit only if the rest still reaches it.
func (l *Log) Expired(r Retention, now time.Time) int64 {
	left, segments := l.Bytes(), l.Segments()
	expired := segments[0].Base
	for _, seg := range segments {
		if left -= seg.Size; seg.Size == 0 {
			continue // a gap has no age, and goes only with a later segment
		}
		if (r.Age == 0 || now.Sub(seg.Newest()) <= r.Age) && (r.Bytes == 0 || left < r.Bytes) {
			break
		}
		expired = seg.End
	}
	return expired
}

// Drop turns segments into a Dropped gap, whether or not they have been
// delivered. It needs no room, so files go first, as in Release.
func (l *Log) Drop(group []Segment) error {
	l.syncing.Lock()
	defer l.syncing.Unlock()
	l.write.Lock()
	defer l.write.Unlock()
	l.mu.Lock()
	var gone []*segment
	for _, seg := range group {
		if seg.entry == l.last() {
			l.restart(l.segments, l.end)
		}
		if !seg.entry.gone && seg.Gap != Lost && seg.Gap != Dropped {
			at := slices.Index(l.segments, seg.entry)
			l.segments[at], gone = &segment{Base: seg.Base, MaxTime: -1, Gap: Dropped, GapEnd: l.endOf(at)}, append(gone, seg.entry)
		}
	}
	var kept []*segment
	for _, seg := range l.segments {
		if n := len(kept); n > 0 && seg.Gap == Dropped && kept[n-1].Gap == Dropped {
			kept[n-1].GapEnd, seg.gone = seg.GapEnd, true
		} else {
			kept = append(kept, seg)
		}
	}
	l.segments, l.stale = kept, l.stale || len(gone) > 0
	l.retire(gone)
	l.mu.Unlock()
	l.recharge()
	return errors.Join(l.removeFiles(gone...), l.saveManifest())
}

// DiscardDamaged deletes the damaged segments, and the partition's damaged logs, that were
// kept for inspection.
func (l *Log) DiscardDamaged() {
	l.spool.discardDamaged(filepath.Dir(l.dir))

	l.write.Lock()
	defer l.write.Unlock()
	if len(l.setAside) > 0 {
		maps.DeleteFunc(l.setAside, func(name string, _ int64) bool { return vfs.Discard(l.spool.disk, name) == nil })
		l.recharge()
	}
}
