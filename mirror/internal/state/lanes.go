package state

// Claims, their tables and their incidents.

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"time"

	"mirrord/internal/kafka"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/offsetmap"
)

type laneRecords struct {
	epochs    map[claim.ID]*claim.Epoch
	incidents map[string]claim.Incident
}

// Save queues whatever has changed in a claim, for the next Flush.
func (s *Store) Save(author *claim.Author) { s.put(keyed(author.Changes())) }

// SavePlan is Save for the plan alone.
func (s *Store) SavePlan(author *claim.Author) { s.put(keyed(author.PlanChanges())) }

// Withdraw queues the removal of a claim that neither started nor fenced.
func (s *Store) Withdraw(author *claim.Author) {
	s.remove(claim.Records{Lane: author.Lane, Claims: []claim.Claim{author.Claim}})
}

// Trim queues the removal of what the offset map no longer needs, now that the
// target partition starts at logStart. Only the lane's owner may call it.
func (s *Store) Trim(lane claim.Lane, logStart int64) { s.remove(s.History(lane).Obsolete(logStart)) }

// RemoveChunks queues that. Only the lane's owner may call it.
func (s *Store) RemoveChunks(lane claim.Lane, chunks []claim.Chunk) {
	s.remove(claim.Records{Lane: lane, Chunks: chunks})
}

func (s *Store) remove(records claim.Records) {
	tombstones := keyed(records)
	for key := range tombstones {
		tombstones[key] = nil
	}
	for _, incident := range records.Incidents {
		tombstones[shortIncidentKey(records.Lane, incident)] = nil
	}
	s.put(tombstones)
}

func keyed(records claim.Records) map[string][]byte {
	all := map[string][]byte{}
	for _, c := range records.Claims {
		all[claimKey(records.Lane, c.ID)] = marshal(c)
	}
	for _, c := range records.Chunks {
		all[chunkKey(records.Lane, c)] = c.Data
	}
	for _, incident := range records.Incidents {
		all[incidentKey(records.Lane, incident)] = marshal(incident)
	}
	return all
}

// applyToLane takes a key's parts from the topic on. It needs v.mu.
func (v *view) applyToLane(kind, source string, parts []string, value []byte) error {
	if len(parts) < 4 {
		return errBadKey
	}
	partition, err := strconv.ParseInt(parts[1], 10, 32)
	if err != nil {
		return errBadKey
	}

	lane := claim.Lane{Source: source, Topic: parts[0], Partition: int32(partition), TargetTopic: parts[2]}
	records := v.lanes[lane]
	if records == nil {
		records = &laneRecords{epochs: map[claim.ID]*claim.Epoch{}, incidents: map[string]claim.Incident{}}
		v.lanes[lane] = records
		v.feeds.add(lane)
	}
	defer v.forgetIfEmpty(lane)
	if kind == kindIncident {
		return applyJSON(records.incidents, parts[3], value)
	}

	id, err := parseClaimID(parts[3])
	if err != nil {
		return err
	}
	e := records.epochs[id]
	if e == nil {
		e = &claim.Epoch{Claim: claim.Claim{ID: id}}
		records.epochs[id] = e
	}
	if kind == kindClaim {
		err = applyClaim(e, value)
	} else {
		err = applyChunk(e.Table(claim.TableKind(kind)), parts[4:], value)
	}

	if !e.Claimed && e.Plan.Empty() && e.Anchors.Empty() && e.Late.Empty() {
		delete(records.epochs, id)
	}
	return err
}

func (v *view) forgetIfEmpty(lane claim.Lane) {
	if records := v.lanes[lane]; len(records.epochs) == 0 && len(records.incidents) == 0 {
		delete(v.lanes, lane)
		v.feeds.remove(lane)
	}
}

func applyClaim(e *claim.Epoch, value []byte) error {
	decoded := claim.Claim{ID: e.ID}
	if value != nil {
		if err := json.Unmarshal(value, &decoded); err != nil {
			return err
		}
	}
	e.Claim = decoded
	e.Claimed = value != nil
	return nil
}

func applyChunk(table *offsetmap.Table, rest []string, value []byte) error {
	if len(rest) != 1 {
		return errBadKey
	}
	firstSeq, err := strconv.ParseInt(rest[0], 10, 64)
	if err != nil {
		return errBadKey
	}
	return table.Put(offsetmap.Chunk{FirstSeq: firstSeq, Data: value})
}

// Lanes lists the lanes that have ever been claimed, with their newest claims.
func (v *view) Lanes() map[claim.Lane]claim.Claim {
	v.mu.RLock()
	defer v.mu.RUnlock()

	lanes := make(map[claim.Lane]claim.Claim, len(v.lanes))
	for lane, records := range v.lanes {
		if newest, ok := records.newest(false); ok {
			lanes[lane] = newest
		}
	}
	return lanes
}

func (r *laneRecords) newest(onlyStarted bool) (newest claim.Claim, ok bool) {
	if r == nil {
		return newest, false
	}
	for _, e := range r.epochs {
		eligible := e.Claimed && (e.Started || !onlyStarted)
		if eligible && (!ok || e.ID.Compare(newest.ID) > 0) {
			newest = e.Claim
			ok = true
		}
	}
	return newest, ok
}

// Newest gives the claim that holds a lane, started or not.
func (v *view) Newest(lane claim.Lane) (claim.Claim, bool) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.lanes[lane].newest(false)
}

// HasServed reports a producer epoch of which a lane has any record, be it only a chunk.
func (v *view) HasServed(lane claim.Lane, producer kafka.Producer) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()

	if records := v.lanes[lane]; records != nil {
		for id := range records.epochs {
			if id.Producer == producer {
				return true
			}
		}
	}
	return false
}

// Current gives the newest claim that has started.
func (v *view) Current(lane claim.Lane) (claim.Claim, bool) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.lanes[lane].newest(true)
}

// Promoted reports whether a failover has promoted the lane's topic. A partition
// that has no claim follows the topic's first.
func (v *view) Promoted(lane claim.Lane) bool {
	current, ok := v.Current(lane)
	if !ok {
		lane.Partition = 0
		current, _ = v.Current(lane)
	}
	return current.Hold == claim.Promoted
}

// History gives a copy of all that is known of a lane.
func (v *view) History(lane claim.Lane) *claim.History {
	v.mu.RLock()
	defer v.mu.RUnlock()

	h := &claim.History{Lane: lane}
	records := v.lanes[lane]
	if records == nil {
		return h
	}
	for _, e := range records.epochs {
		var lateOrigin offsetmap.Step
		if e.Prior != nil {
			lateOrigin = e.Prior.Late
		}
		h.Epochs = append(h.Epochs, &claim.Epoch{
			Claim:   e.Claim,
			Claimed: e.Claimed,
			Plan:    e.Plan.Snapshot(offsetmap.Step{Offset: e.From}),
			Anchors: e.Anchors.Snapshot(offsetmap.Step{Offset: e.Base}),
			Late:    e.Late.Snapshot(lateOrigin),
		})
	}
	slices.SortFunc(h.Epochs, func(a, b *claim.Epoch) int { return a.ID.Compare(b.ID) })
	h.Incidents = records.sortedIncidents()
	return h
}

// Incidents gives a lane's, from old to new.
func (v *view) Incidents(lane claim.Lane) []claim.Incident {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.lanes[lane].sortedIncidents()
}

func (r *laneRecords) sortedIncidents() []claim.Incident {
	if r == nil {
		return nil
	}
	return slices.SortedFunc(maps.Values(r.incidents), func(a, b claim.Incident) int {
		return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.From, b.From), cmp.Compare(a.Kind, b.Kind))
	})
}

// Acknowledge queues the mark on a lane's incidents up to a time. Each keeps its key, whichever
// release wrote that.
func (s *Store) Acknowledge(lane claim.Lane, until time.Time) {
	marked := map[string][]byte{}
	s.mu.RLock()
	if records := s.lanes[lane]; records != nil {
		for name, incident := range records.incidents {
			if !incident.Acknowledged && !incident.Time.After(until) {
				incident.Acknowledged = true
				marked[laneKey(kindIncident, lane)+"/"+name] = marshal(incident)
			}
		}
	}
	s.mu.RUnlock()
	s.put(marked)
}
