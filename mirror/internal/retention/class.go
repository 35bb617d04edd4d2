package retention

// A class's retention by time and by size.

import (
	"errors"
	"slices"
	"time"

	"mirrord/mirror/internal/policy"
	"mirrord/spool"
)

// applyRetention works out where retention ends in each generation. release then removes the
// delivered segments below that. Undelivered ones go here, and only if the class says so.
func (p *partition) applyRetention(now time.Time) error {
	policy := p.Policy()
	if !policy.Retains() {
		p.expired = nil
		return nil
	}

	var failures error
	p.expired = map[*spool.Log]int64{}
	for _, log := range p.Logs() {
		segments := log.Segments()
		expired := log.Expired(policy.Limits(), now)
		p.expired[log] = expired

		if shouldRoll(policy, segments[len(segments)-1], expired, now) {
			err := log.Roll()
			failures = errors.Join(failures, err)
		}

		if policy.DropUndelivered && expired > p.Delivered(log) {
			due := slices.DeleteFunc(log.Segments(), func(s spool.Segment) bool { return s.End > expired })
			err := p.drop(log, due)
			failures = errors.Join(failures, err)
		}
	}
	return failures
}

// shouldRoll keeps segments small beside the limits, since only whole ones are removed.
func shouldRoll(policy *policy.Policy, active spool.Segment, expired int64, now time.Time) bool {
	span := policy.SegmentSpan()
	tooOld := span > 0 && now.Sub(active.Opened) > span
	tooLarge := policy.RetentionBytes > 0 && active.Size > policy.RetentionBytes/8
	return expired > active.Base || tooOld || tooLarge
}
