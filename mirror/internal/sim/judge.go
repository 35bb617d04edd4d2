package sim

// The oracle: the promises of docs/guarantees.md, with the exceptions that it lists.

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"mirrord/internal/history"
	"mirrord/internal/kafka"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/handover"
	"mirrord/mirror/internal/state"
	"mirrord/spool/batch"
)

// What a history can have been through that excuses a repeat, if that is counted.
const (
	producerForgotten = "a producer was forgotten"
	evidenceRemoved   = "a batch was removed before a daemon saw it"
)

const (
	restored = "the target was restored"
	// A restored broker that knows nothing of our producer takes a running daemon's next batch.
	// If the snapshot is older than its claim, nothing says which records those are.
	haltedByRestore = "the lane waits for a reseed after a restore"
)

func (w *world) holdsUnclaimedBatch() bool {
	epochs := w.storedState().History(laneKey).Epochs
	return slices.ContainsFunc(w.target.Written(), func(b batch.Batch) bool {
		claimed := slices.ContainsFunc(epochs, func(e *claim.Epoch) bool { return e.Started && e.ID.Producer.Epoch == b.ProducerEpoch() })
		return b.ProducerID() >= 0 && !b.Control() && !claimed
	})
}

// truncated reports a target that has lost records, and with them what it knew of their producer.
func (w *world) truncated() bool { return w.struck(lostTail) || w.outcome.Seen[restored] }

// storedState is the state topic as a command would read it now.
func (w *world) storedState() *state.Store {
	var err error
	if w.observer == nil {
		w.observing = w.newClient(nil)
		w.observer, err = state.Open(context.Background(), w.observing)
	} else {
		w.observing.meta = &kafka.Metadata{Brokers: w.observing.meta.Brokers, Topics: w.topics()}
		err = w.observer.CatchUp(context.Background())
	}
	if err != nil {
		panic(err)
	}
	return w.observer
}

// survey is `offsets translate`, with nothing else happening meanwhile.
func (w *world) survey() *handover.Surveyed {
	ctx := context.Background()
	c := w.newClient(nil)
	if _, err := c.Refresh(ctx); err != nil {
		panic(err)
	}
	all, err := handover.Survey(ctx, c, w.storedState(), []claim.Lane{laneKey})
	if err != nil {
		panic(err)
	}
	return all[laneKey]
}

// mayRemove reports whether the target's cleaner or retention may take a batch in this history.
//
// A daemon that finds offsets emptied at the end of the log takes them for its predecessor's,
// unless it knows of another producer. The guarantees list the cases in which that is wrong,
// and they are left out here: another producer's first records, and a batch out of turn.
func (w *world) mayRemove(b batch.Batch) bool {
	current, _ := w.storedState().Current(laneKey)
	newest, _ := w.storedState().Newest(laneKey)
	sameLeader := current.LeaderEpoch != nil && *current.LeaderEpoch == w.target.Span().LeaderEpoch
	takingOver := newest.ID != current.ID // the claimant may have read an older Checked
	if b.EndOffset() <= current.Checked && sameLeader && !takingOver {
		return true
	}
	mayForget := w.has(forgetting) || w.has(lostTail) || w.has(restoring) || w.has(brokerRestart) && w.has(targetExpires)
	if mayForget || b.ProducerID() < 0 && !current.Foreign {
		return false
	}
	w.outcome.Seen[evidenceRemoved] = true
	return true
}

// mirrored is the mirror's records on the target.
func (w *world) mirrored() []history.Record {
	var all []history.Record
	for _, b := range w.target.Written() {
		if b.ProducerID() < 0 || b.Control() {
			continue
		}
		for _, r := range recordsOf(b) {
			all = append(all, history.Record(r))
		}
	}
	return all
}

func sourceOffset(r history.Record) int64 {
	offset, _ := strconv.ParseInt(string(r.Value), 10, 64) // a refused record never gets here
	return offset
}

// judge checks the promises, once all is delivered.
func (w *world) judge() {
	surveyed := w.survey()
	if err := errors.Join(surveyed.Err, surveyed.Incomplete); err != nil {
		w.failf("exact offsets: the lane is running, but nothing can be translated: %v", err)
		return
	}
	for _, incident := range surveyed.History.Incidents {
		w.outcome.Seen[string(incident.Kind)] = true
		w.logf("incident %+v", incident)
	}

	h := history.Partition{Target: w.mirrored()}
	w.logf("the target has %v", h.Target)
	h.Source = w.owed(h.Target, surveyed.History.Incidents)
	if len(h.Source) == 0 {
		return
	}

	repeated := false
	for _, violation := range h.Check() {
		if violation.Promise == history.NoRepeat || violation.Promise == history.InOrder {
			repeated = true
			w.judgeRepeat(violation, h, surveyed.History.Current().Repeated)
		} else {
			w.failf("%s", violation)
		}
	}
	if !repeated {
		w.judgeTranslations(surveyed, h.Target, w.source.end)
	}
	w.judgeIncidents(surveyed.History)
}

// owed is the source's records, without those that are rightly absent: compacted away, or
// recorded as lost.
func (w *world) owed(mirrored []history.Record, incidents []claim.Incident) []history.Record {
	delivered := map[int64]bool{}
	for _, r := range mirrored {
		delivered[sourceOffset(r)] = true
	}

	var owed []history.Record
	for _, r := range w.source.committed {
		recorded := recordedAsLost(incidents, r.Offset)
		unavailable := r.refused() || r.Offset < w.source.start
		if delivered[r.Offset] || !w.source.compacted[r.Offset] && (!recorded || !unavailable) {
			owed = append(owed, history.Record(r))
		}
	}
	return owed
}

func recordedAsLost(incidents []claim.Incident, offset int64) bool {
	return slices.ContainsFunc(incidents, func(i claim.Incident) bool { return i.Lost > 0 && i.From <= offset && offset < i.To })
}

// judgeRepeat allows a record twice, or out of order, only where the broker has given up its
// side of the protocol, and only if that was counted.
func (w *world) judgeRepeat(violation history.Violation, h history.Partition, counted int64) {
	excused := w.outcome.Seen[producerForgotten] || w.outcome.Seen[evidenceRemoved] || w.truncated()
	repeats := int64(len(h.Target) - len(h.Source))
	switch {
	case !excused:
		w.failf("%s", violation)
	case counted == 0 || counted < repeats:
		w.failf("nothing silent: %d records are repeated and %d counted: %s", repeats, counted, violation)
	}
}

// judgeIncidents checks that no alarm was raised without its cause.
func (w *world) judgeIncidents(h *claim.History) {
	causes := map[claim.IncidentKind]bool{
		claim.SourceRemoved:   w.struck(sourceExpires),
		claim.Skipped:         w.refusedRecords,
		claim.ForeignWriter:   w.struck(foreignWrite),
		claim.TargetTruncated: w.truncated(),
		claim.Repeats:         w.outcome.Seen[producerForgotten] || w.outcome.Seen[evidenceRemoved] || w.truncated(),
	}
	for _, incident := range h.Incidents {
		if !causes[incident.Kind] {
			w.failf("a false alarm: %+v", incident)
		}
	}
}

// judgeTranslationsNow asks in the middle of the faults. The answer may be a refusal, but
// not a wrong offset.
func (w *world) judgeTranslationsNow() {
	surveyed := w.survey()
	mirrored := w.mirrored()
	inOrder := slices.IsSortedFunc(mirrored, func(a, b history.Record) int {
		if sourceOffset(a) <= sourceOffset(b) {
			return -1
		}
		return 1
	})
	if surveyed.Err == nil && surveyed.Incomplete == nil && inOrder && !w.truncated() && !w.outcome.Seen[producerForgotten] {
		w.judgeTranslations(surveyed, mirrored, w.source.end)
	}
}

// judgeTranslations checks that each source offset leads to the first record at or after it.
func (w *world) judgeTranslations(surveyed *handover.Surveyed, mirrored []history.Record, end int64) {
	start := w.target.Span().Start
	for offset := range end {
		at := slices.IndexFunc(mirrored, func(r history.Record) bool { return sourceOffset(r) >= offset })
		if at < 0 || mirrored[at].Offset < start {
			continue // the target does not hold the record
		}

		if recordedAsLost(surveyed.History.Incidents, sourceOffset(mirrored[at])) {
			continue // it landed in doubt or out of turn, and the source could not supply it again
		}

		got, err := surveyed.Translate(offset)
		if err != nil && offset < sourceOffset(mirrored[at]) && (start > 0 || w.truncated()) {
			continue // the map may begin only at the record
		}
		if w.cleaned[mirrored[at].Offset] && w.suitsCleaned(surveyed.History, mirrored[at:], got.Offset, err) {
			continue
		}
		if err != nil || got.Offset != mirrored[at].Offset {
			w.failf("%s: source offset %d translates to %d (%v), not %d", history.ExactOffsets, offset, got.Offset, err, mirrored[at].Offset)
		}
	}
}

// suitsCleaned judges the translation for the first of some records, which the target's cleaner has
// removed. If no daemon saw it before that, its place is not known.
func (w *world) suitsCleaned(h *claim.History, records []history.Record, answer int64, refusal error) bool {
	source := sourceOffset(records[0])
	switch {
	case refusal != nil:
		// The earliest place that it could have had is below the log's start.
		return errors.Is(refusal, handover.ErrExpired)
	case answer <= records[0].Offset:
		return true
	case dueAgain(h, source):
		return true // the answer leads to its repeat
	default:
		// It was due again, but the source has compacted it away too. No record that is left may be passed.
		passes := slices.ContainsFunc(records, func(r history.Record) bool { return r.Offset < answer && !w.cleaned[r.Offset] })
		return h.Current().Repeated > 0 && w.source.compacted[source] && !passes
	}
}

// dueAgain reports a record that has been counted as a repeat, and is still to be sent.
func dueAgain(h *claim.History, offset int64) bool {
	current := h.Current()
	return current.Repeated > 0 && current.Position.Next <= offset
}
