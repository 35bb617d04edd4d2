package compaction

import "mirrord/internal/status"

// Public names for what Cleaner.Status gives.
type (
	// Cleaning is the compaction of one generation of a partition.
	Cleaning = status.Cleaning
	// CleanerState is what the cleaner is doing with a partition.
	CleanerState = status.CleanerState
)

// The cleaner's states. Aborted is a round that a pause is ending.
const (
	CleanerIdle       = status.CleanerIdle
	CleanerInProgress = status.CleanerInProgress
	CleanerAborted    = status.CleanerAborted
	CleanerPaused     = status.CleanerPaused
)
