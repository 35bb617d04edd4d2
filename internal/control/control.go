// Package control carries commands to a running daemon, over a Unix socket in
// its spool folder. File permissions decide who may send them.
package control

import (
	"mirrord/internal/status"
)

// Action is what a lane command does.
type Action string

// The lane commands.
const (
	Pause  Action = "pause"
	Resume Action = "resume"
	Skip   Action = "skip"
	Reseed Action = "reseed"
)

// LaneCommand selects lanes and says what to do with them. An empty field
// selects any value.
type LaneCommand struct {
	Action    Action `json:"action"`
	Source    string `json:"source"`
	Target    string `json:"target"`
	Topic     string `json:"topic"`
	Partition *int32 `json:"partition"`
	// Offset, for Skip, is the offset that must be the one skipped.
	Offset *int64 `json:"offset"`
	DryRun bool   `json:"dry_run"`
}

// Selects reports whether the command is about a lane.
func (c LaneCommand) Selects(l status.Lane) bool {
	return (c.Source == "" || c.Source == l.Source) && (c.Target == "" || c.Target == l.Target) &&
		(c.Topic == "" || c.Topic == l.Topic) && (c.Partition == nil || *c.Partition == l.Partition)
}

// LaneOutcome is what a command did to one lane, shown as it was before.
type LaneOutcome struct {
	Lane    status.Lane `json:"lane"`
	Applies bool        `json:"applies"`
	Error   string      `json:"error,omitempty"`
}
