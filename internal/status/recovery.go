package status

import (
	"fmt"
	"time"
)

// GroupSync is one link's last round of group sync.
type GroupSync struct {
	Source      string     `json:"source"`
	Target      string     `json:"target"`
	LastSuccess *time.Time `json:"last_success"`
	Groups      []Group    `json:"groups"`
}

// Group is what became of one group's saved commits.
type Group struct {
	Group  string    `json:"group"`
	Target string    `json:"target"`
	Saved  time.Time `json:"saved"` // when its commits last changed
	// LeftAlone is why none of its commits was moved. Live says that it has members.
	LeftAlone string   `json:"left_alone,omitempty"`
	Live      bool     `json:"live,omitempty"`
	Commits   []Commit `json:"commits"`
}

// Commit is one saved commit and its translation.
type Commit struct {
	Topic        string `json:"topic"`
	Partition    int32  `json:"partition"`
	SourceOffset int64  `json:"source_offset"`
	TargetTopic  string `json:"target_topic"`
	// TargetOffset is nil if LeftAlone says why it is not known.
	TargetOffset *int64 `json:"target_offset"`
	LeftAlone    string `json:"left_alone,omitempty"`
	// Shortfall is how far the commit lies beyond what was delivered.
	Shortfall int64 `json:"shortfall"`
	// Was is the group's commit on the target before. A later one is kept.
	Was *int64 `json:"was"`
}

// Exception is the first reason why the group is not wholly in place, or empty.
func (g Group) Exception() string {
	for _, c := range g.Commits {
		if c.LeftAlone != "" && g.LeftAlone == "" {
			return fmt.Sprintf("%s-%d: %s", c.Topic, c.Partition, c.LeftAlone)
		}
	}
	return g.LeftAlone
}

// Range is the source offsets [From, To), and why the target lacks them.
type Range struct {
	From   int64  `json:"from"`
	To     int64  `json:"to"`
	Reason string `json:"reason"`
}

// Boundary is where a promoted partition's mirrored records end.
type Boundary struct {
	Topic       string `json:"topic"`
	Partition   int32  `json:"partition"`
	TargetTopic string `json:"target_topic"`
	// SourceOffset is the first that was not delivered, and TargetOffset the first
	// that a producer on the target gets.
	SourceOffset int64   `json:"source_offset"`
	TargetOffset int64   `json:"target_offset"`
	Missing      []Range `json:"missing"`
	// KnownUntil is when the source was last seen. Nothing is known of what it took after.
	KnownUntil *time.Time `json:"known_until"`
	Error      string     `json:"error,omitempty"`
}

// Failover is the outcome of a failover.
type Failover struct {
	Partitions []Boundary `json:"partitions"`
	Groups     []Group    `json:"groups"`
}

// Comparison is the outcome of verifying one lane.
type Comparison struct {
	Topic       string `json:"topic"`
	Partition   int32  `json:"partition"`
	TargetTopic string `json:"target_topic"`
	Equal       int64  `json:"equal"`
	// Excused counts records that compaction, retention or a recorded loss explains.
	Excused int64 `json:"excused"`
	// Different counts the differences, of which First has the first few.
	Different int64    `json:"different"`
	First     []string `json:"first,omitempty"`
	// Error is why the comparison is incomplete.
	Error string `json:"error,omitempty"`
}
