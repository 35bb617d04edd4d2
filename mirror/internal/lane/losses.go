package lane

// The incidents that a lane shows.

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	"mirrord/internal/status"
	"mirrord/mirror/internal/claim"
)

// maxLosses bounds the losses that a lane shows.
const maxLosses = 10

// report logs and counts an incident that has been recorded.
func (l *Lane) report(incident claim.Incident) {
	l.update(func(s *Snapshot) {
		counts := map[string]int64{}
		maps.Copy(counts, s.Incidents)
		counts[string(incident.Kind)]++
		s.Incidents = counts
		s.Losses = withLosses(s.Losses, incident)
	})

	level := slog.LevelWarn
	if incident.Kind.Harmful() {
		level = slog.LevelError
	}
	l.logger().Log(context.Background(), level, incident.Kind.Describe(), "incident", incident.Kind,
		"from", incident.From, "before", incident.To, "lost", incident.Lost, "repeated", incident.Repeated)
}

// Acknowledge marks the losses up to a time. The state topic must have that first.
func (l *Lane) Acknowledge(until time.Time) {
	l.update(func(s *Snapshot) {
		s.Losses = slices.Clone(s.Losses)
		for i, loss := range s.Losses {
			s.Losses[i].Acknowledged = loss.Acknowledged || !loss.Time.After(until)
		}
	})
}

// restoreLosses shows the state topic's losses, unless the spool remembers newer ones.
func (l *Lane) restoreLosses(incidents []claim.Incident) {
	stored := withLosses(nil, incidents...)
	l.update(func(s *Snapshot) {
		if !status.NewestLoss(s.Losses).After(status.NewestLoss(stored)) {
			s.Losses = stored
		}
	})
}

// withLosses gives a new list, since others may be reading the old one.
func withLosses(losses []status.Loss, incidents ...claim.Incident) []status.Loss {
	for _, i := range incidents {
		loss := status.Loss{Kind: string(i.Kind), Time: i.Time, From: i.From, To: i.To, Lost: i.Lost, Repeated: i.Repeated, Acknowledged: i.Acknowledged}
		listed := slices.ContainsFunc(losses, func(other status.Loss) bool {
			return other.Kind == loss.Kind && other.Time.Equal(loss.Time)
		})
		if listed || !i.IsLoss() {
			continue
		}
		kept := losses[max(0, len(losses)+1-maxLosses):]
		losses = append(slices.Clone(kept), loss)
	}
	return losses
}
