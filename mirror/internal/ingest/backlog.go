package ingest

// How much of a partition lies beyond a position.

import "mirrord/spool"

// Place finds a position among a partition's logs. A lane without one is at the start.
func Place(logs []*spool.Log, need Need) (at int, next int64, placed bool) {
	at, found := Locate(logs, Need{Log: need.Log, TopicID: need.TopicID})
	if need.Next >= 0 && found.Next >= 0 {
		return at, need.Next, true
	}
	start, _ := logs[0].Range()
	return 0, start, false
}

// Backlog counts the offsets from next on, up to the spool's end and up to the source's.
func Backlog(logs []*spool.Log, next, sourceEnd int64) (spooled, total int64) {
	for i, log := range logs {
		if i > 0 {
			next = log.Identity().Fork
		}
		_, end := log.Range()
		spooled += max(0, end-next)
		total = spooled + max(0, sourceEnd-max(end, next))
	}
	return spooled, total
}
