package status

import (
	"fmt"
	"slices"
	"time"
)

// GroupSync is one link's last round of group sync.
type GroupSync struct {
	Source      string     `json:"source"`
	Target      string     `json:"target"`
	LastSuccess *time.Time `json:"last_success"`
	Groups      []Group    `json:"groups"`
	// Error is why offsets are not being synced now.
	Error string `json:"error,omitempty"`
	// Outdated says that the groups are as an earlier round found them, and may not be so now.
	Outdated bool `json:"outdated,omitempty"`
}

// Group is what became of one group's saved commits.
type Group struct {
	Group  string    `json:"group"`
	Target string    `json:"target"`
	Saved  time.Time `json:"saved"` // when a change of its commits was last saved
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
	// Inexact says that the translation may repeat records. On a topic whose records
	// are placed by key, Partition is the target's and SourceOffset is -1.
	Inexact bool `json:"inexact,omitempty"`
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
	// The source offsets [From, To) were compared. Undelivered counts those after them that
	// were asked for, and that the target does not have yet.
	From        int64 `json:"from"`
	To          int64 `json:"to"`
	Undelivered int64 `json:"undelivered"`
	// Unmapped counts those before them that were asked for, and that the offset map does not reach.
	Unmapped int64 `json:"unmapped"`
	Equal    int64 `json:"equal"`
	// Excused counts records that compaction, retention or a recorded loss explains.
	Excused int64 `json:"excused"`
	// Expired counts, among those, the records that the source still has and the target has removed.
	Expired int64 `json:"expired"`
	// Different counts the differences, of which First has the first few.
	Different int64    `json:"different"`
	First     []string `json:"first,omitempty"`
	// Deleted counts, among those, the keys that the source has deleted and the copy still has.
	// DeletedKeys has the first 100,000, quoted, and cut after 200 characters.
	Deleted     int64    `json:"deleted,omitempty"`
	DeletedKeys []string `json:"deleted_keys,omitempty"`
	// Error is why the comparison is incomplete.
	Error string `json:"error,omitempty"`
}

// Pruning is what was done about one partition's deleted keys.
type Pruning struct {
	Comparison
	// Pruned counts the tombstones that were written.
	Pruned int `json:"pruned"`
}

// Stranded is the records of one partition that never left the old source, among
// its offsets [From, To).
type Stranded struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Records   int64  `json:"records"`
	From      int64  `json:"from"`
	To        int64  `json:"to"`
}

// Failback is the outcome of a failback.
type Failback struct {
	Stranded   []Stranded `json:"stranded"`
	CopiedBack int64      `json:"copied_back"`
	Groups     []Group    `json:"groups"`
	Restored   bool       `json:"restored"`
}

// DrilledGroup is a group's scratch twin in a drill.
type DrilledGroup struct {
	Name string `json:"name"` // the real group's
	Group
	Read int64 `json:"read"`
	// Skipped and Repeated count from the real group's commits at grading. Wrong
	// counts differences between what was read and the source.
	Skipped  int64 `json:"skipped"`
	Repeated int64 `json:"repeated"`
	Wrong    int64 `json:"wrong"`
}

// Rehearsal is the report of a drill. The grades mean nothing if NotGraded is set.
type Rehearsal struct {
	Time            time.Time      `json:"time"`
	Target          string         `json:"target"`
	RecoverySeconds float64        `json:"recovery_seconds"`
	NotGraded       string         `json:"not_graded,omitempty"`
	AtRiskRecords   int64          `json:"at_risk_records"`
	AtRiskSeconds   float64        `json:"at_risk_seconds"`
	Partitions      []Boundary     `json:"partitions"`
	Groups          []DrilledGroup `json:"groups"`
}

// Passed reports a graded drill in which all was ready and no record was skipped or wrong.
func (r Rehearsal) Passed() bool {
	return r.NotGraded == "" && !slices.ContainsFunc(r.Partitions, func(b Boundary) bool { return b.Error != "" }) &&
		!slices.ContainsFunc(r.Groups, func(g DrilledGroup) bool { return g.Skipped+g.Wrong > 0 || g.Exception() != "" })
}

// Drill is when a drill last passed on a link.
type Drill struct {
	Source      string     `json:"source"`
	Target      string     `json:"target"`
	LastSuccess *time.Time `json:"last_success"`
}
