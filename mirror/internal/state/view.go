package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"mirrord/internal/kafka"
)

var errBadKey = errors.New("malformed key")

// view is what has been read of the state topic.
type view struct {
	mu        sync.RWMutex
	lanes     map[Lane]*laneRecords
	feeds     feeds
	owners    map[string]owner
	producers map[int64]bool
	drills    map[string]time.Time
	groups    map[named]Group
	reports   map[named]Report
	notes     map[subject]map[string]json.RawMessage
}

type laneRecords struct {
	epochs    map[ClaimID]*Epoch
	incidents map[string]Incident
}

type owner struct {
	wrote time.Time // by its clock
	seen  time.Time // by ours
}

// Epoch is a claim with its part of the offset map.
type Epoch struct {
	Claim
	Plan, Anchors Table
	Late          Table // the anchors found for Prior
	claimed       bool  // false while only chunks have been read
}

func (e *Epoch) tables() map[string]*Table {
	return map[string]*Table{kindPlan: &e.Plan, kindAnchors: &e.Anchors, kindLate: &e.Late}
}

func (v *view) init() {
	v.lanes, v.owners, v.producers = map[Lane]*laneRecords{}, map[string]owner{}, map[int64]bool{}
	v.feeds, v.drills, v.notes = feeds{}, map[string]time.Time{}, map[subject]map[string]json.RawMessage{}
	v.groups, v.reports = map[named]Group{}, map[named]Report{}
}

// apply takes in one record. A nil value deletes. It needs v.mu.
func (v *view) apply(key string, value []byte) error {
	parts := strings.Split(key, "/")
	if _, err := strconv.Atoi(parts[0]); err != nil || len(parts) < 3 {
		return nil // not ours
	}
	if parts[0] != formatVersion {
		return fmt.Errorf("it has format %.10s and this release reads format %s; run the release that wrote it", parts[0], formatVersion)
	}
	name, err := url.PathUnescape(parts[2])
	if err != nil {
		return errBadKey
	}
	switch kind := parts[1]; kind {
	case kindOwner:
		o := owner{seen: time.Now()}
		return store(v.owners, name, value, &o, func() error { return o.wrote.UnmarshalText(value) })
	case kindProducer:
		id, err := strconv.ParseInt(name, 10, 64)
		v.producers[id] = err == nil
		return err
	case kindDrill:
		var passed time.Time
		return store(v.drills, name, value, &passed, func() error { return passed.UnmarshalText(value) })
	case kindGroup:
		return applyNamed(v.groups, name, parts[3:], value)
	case kindReport:
		return applyNamed(v.reports, name, parts[3:], value)
	case kindClaim, kindPlan, kindAnchors, kindLate, kindIncident:
		return v.applyToLane(kind, name, parts[3:], value)
	}
	if noteKinds[parts[1]] {
		return v.applyNote(parts[1], name, parts[3:], value)
	}
	return nil // a later release may add kinds that this one can do without
}

// store sets or deletes m[key], filling in item by decode first.
func store[K comparable, V any](m map[K]V, key K, value []byte, item *V, decode func() error) error {
	if value == nil {
		delete(m, key)
		return nil
	}
	if err := decode(); err != nil {
		return err
	}
	m[key] = *item
	return nil
}

func (v *view) applyToLane(kind, source string, parts []string, value []byte) error {
	if len(parts) < 4 {
		return errBadKey
	}
	partition, err := strconv.ParseInt(parts[1], 10, 32)
	if err != nil {
		return errBadKey
	}
	lane := Lane{source, parts[0], int32(partition), parts[2]}
	records := v.lanes[lane]
	if records == nil {
		records = &laneRecords{map[ClaimID]*Epoch{}, map[string]Incident{}}
		v.lanes[lane] = records
		v.feeds.add(lane)
	}
	if kind == kindIncident {
		var incident Incident
		return store(records.incidents, parts[3], value, &incident, func() error { return json.Unmarshal(value, &incident) })
	}
	id, ok := parseClaimID(parts[3])
	if !ok {
		return errBadKey
	}
	e := records.epochs[id]
	if e == nil {
		e = &Epoch{Claim: Claim{ID: id}}
		records.epochs[id] = e
	}
	err = e.apply(kind, parts[4:], value)
	if !e.claimed && len(e.Plan.chunks)+len(e.Anchors.chunks)+len(e.Late.chunks) == 0 {
		delete(records.epochs, id)
	}
	return err
}

func parseClaimID(text string) (id ClaimID, ok bool) {
	_, err := fmt.Sscanf(text, "%d.%d.%d", &id.Era, &id.Producer.ID, &id.Producer.Epoch)
	return id, err == nil
}

func (e *Epoch) apply(kind string, rest []string, value []byte) error {
	if kind == kindClaim {
		claim := Claim{ID: e.ID}
		if value != nil {
			if err := json.Unmarshal(value, &claim); err != nil {
				return err
			}
		}
		e.Claim, e.claimed = claim, value != nil
		return nil
	}
	if len(rest) != 1 {
		return errBadKey
	}
	firstSeq, err := strconv.ParseInt(rest[0], 10, 64)
	if err != nil {
		return errBadKey
	}
	return e.tables()[kind].put(firstSeq, value)
}

// Lanes lists the lanes that have ever been claimed, with their newest claims.
func (v *view) Lanes() map[Lane]Claim {
	v.mu.RLock()
	defer v.mu.RUnlock()
	lanes := make(map[Lane]Claim, len(v.lanes))
	for lane, records := range v.lanes {
		if claim, ok := records.newest(false); ok {
			lanes[lane] = claim
		}
	}
	return lanes
}

func (r *laneRecords) newest(started bool) (claim Claim, ok bool) {
	if r == nil {
		return claim, false
	}
	for _, e := range r.epochs {
		if e.claimed && (e.Started || !started) && (!ok || e.ID.Compare(claim.ID) > 0) {
			claim, ok = e.Claim, true
		}
	}
	return claim, ok
}

// Newest gives the claim that holds a lane, started or not.
func (v *view) Newest(lane Lane) (Claim, bool) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.lanes[lane].newest(false)
}

// Current gives the newest claim that has started.
func (v *view) Current(lane Lane) (Claim, bool) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.lanes[lane].newest(true)
}

// History gives a copy of all that is known of a lane.
func (v *view) History(lane Lane) *History {
	v.mu.RLock()
	defer v.mu.RUnlock()
	h := &History{Lane: lane}
	records := v.lanes[lane]
	if records == nil {
		return h
	}
	for _, e := range records.epochs {
		copied := &Epoch{Claim: e.Claim, claimed: e.claimed}
		copied.Plan, copied.Anchors = e.Plan.snapshot(Step{0, e.From}), e.Anchors.snapshot(Step{0, e.Base})
		if copied.Late = e.Late.snapshot(Step{}); e.Prior != nil {
			copied.Late.Origin = e.Prior.Late
		}
		h.Epochs = append(h.Epochs, copied)
	}
	slices.SortFunc(h.Epochs, func(a, b *Epoch) int { return a.ID.Compare(b.ID) })
	h.Incidents = records.sortedIncidents()
	return h
}

func (r *laneRecords) sortedIncidents() []Incident {
	if r == nil {
		return nil
	}
	return slices.SortedFunc(maps.Values(r.incidents), func(a, b Incident) int { return a.Time.Compare(b.Time) })
}

// Incidents gives a lane's, from old to new.
func (v *view) Incidents(lane Lane) []Incident {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.lanes[lane].sortedIncidents()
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

// Mirrored reports whether a producer id on this cluster belongs to a mirror.
func (v *view) Mirrored(producer int64) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.producers[producer]
}

// History is a lane's records, with the epochs from old to new.
type History struct {
	Lane      Lane
	Epochs    []*Epoch
	Incidents []Incident
}

// Current is the newest epoch that has started, or nil.
func (h *History) Current() *Epoch {
	for _, e := range slices.Backward(h.Epochs) {
		if e.Started {
			return e
		}
	}
	return nil
}

// Of finds the epoch that a producer stamps its batches with, or nil.
func (h *History) Of(p kafka.Producer) *Epoch {
	for _, e := range slices.Backward(h.Epochs) {
		if e.claimed && e.ID.Producer == p {
			return e
		}
	}
	return nil
}

// Ours reports whether any claim on the lane has used a producer id.
func (h *History) Ours(producer int64) bool {
	return slices.ContainsFunc(h.Epochs, func(e *Epoch) bool { return e.ID.Producer.ID == producer })
}

// Unstarted counts the claims above the current one, other than mine, that
// never started. Each may have left a marker.
func (h *History) Unstarted(mine ClaimID) (n int) {
	for _, e := range slices.Backward(h.Epochs) {
		if e.Started {
			break
		} else if e.claimed && e.ID != mine {
			n++
		}
	}
	return n
}
