package ingest

// What a source warns of in the status.

import (
	"maps"
	"slices"

	"mirrord/internal/status"
)

// Findings lists the source's warnings.
func (s *Source) Findings() []status.Finding {
	return append(s.oversizedFindings(), s.unreadConfigs()...)
}

func (s *Source) unreadConfigs() []status.Finding {
	meta := s.cluster.Metadata()
	unread := map[string]error{}
	s.mu.Lock()
	for name, topic := range s.topics {
		if topic.unread != nil && meta.Topics[name] != nil {
			unread[name] = topic.unread
		}
	}
	s.mu.Unlock()

	var all []status.Finding
	for _, name := range slices.Sorted(maps.Keys(unread)) {
		all = append(all, status.UnreadConfigs(name, s.cluster.Name, unread[name]))
	}
	return all
}
