package reader

// Finding the spool's log that continues a position.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"mirrord/internal/kafka"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/ingest"
	"mirrord/spool"
)

// ErrNotFetched is the error while the spool has no log of a partition.
var ErrNotFetched = errors.New("the source has not been reached yet")

// Source is a source partition with its logs in the spool: an *ingest.Partition, or the simulator's.
type Source interface {
	Logs() []*spool.Log
	After(*spool.Log) *spool.Log
	View() ingest.View
	ListedTopicID() (id kafka.TopicID, listed bool)
	Refetch(ctx context.Context, log *spool.Log, from, to int64) (ingest.Refetched, error)
	Confirm(ctx context.Context, latest *spool.Log, next int64, epochs spool.Epochs) (fork int64, continues bool, err error)
}

// Loss is source offsets that cannot be mirrored, and where to go on after them.
type Loss struct {
	Incident claim.Incident
	Next     int64
	// NewLog, unless nil, says that the source's offsets began anew, and that Next is in that log.
	NewLog *spool.Log
	// End is then where the log before it ended, if the spool has that.
	End int64
}

// PositionIn is the place in a log at which nothing has been read yet.
func PositionIn(log *spool.Log, next int64) claim.Position {
	return claim.Position{TopicID: ingest.TopicID(log), Log: log.Identity().ID, Next: next}
}

// IsOn reports whether the reader is on the position's log, and that is still in the spool.
func (r *Reader) IsOn(p claim.Position) bool {
	return r.log.Identity().ID == p.Log && slices.Contains(r.source.Logs(), r.log)
}

// Locate finds the log that continues a position, which may be another spool's. If the
// source no longer continues it, it gives a loss instead. An error means: wait for the source.
func Locate(ctx context.Context, source Source, p claim.Position) (*spool.Log, *Loss, error) {
	logs := source.Logs()
	if len(logs) == 0 {
		return nil, nil, cmp.Or(source.View().LastError, ErrNotFetched)
	}
	if log := recognise(logs, p); log != nil {
		return log, nil, nil
	}

	latest := logs[len(logs)-1]
	loss, err := askSource(ctx, source, latest, p)
	if loss != nil || err != nil {
		return nil, loss, err
	}
	return latest, nil, nil
}

// recognise finds a position's log without asking the source.
func recognise(logs []*spool.Log, p claim.Position) *spool.Log {
	latest := logs[len(logs)-1]
	leaderEpoch := p.Epochs.At(p.Next - 1)

	if at := slices.IndexFunc(logs, func(log *spool.Log) bool { return log.Identity().ID == p.Log }); at >= 0 {
		// After a power loss the lane can be ahead of its log, which may then have
		// been filled from a source that was truncated in between.
		log := logs[at]
		_, end := log.Range()
		spooledEpoch := log.Epochs().At(p.Next - 1)
		agrees := spooledEpoch == leaderEpoch || min(spooledEpoch, leaderEpoch) < 0
		if log != latest || p.Next <= end && agrees {
			return log
		}
	}

	topicReplaced := ingest.TopicID(latest).Differs(p.TopicID)
	for _, log := range slices.Backward(logs) {
		if ingest.TopicID(log).Differs(p.TopicID) {
			continue
		}
		// One leader epoch is one log, so sharing it at an offset means sharing all before.
		_, end := log.Range()
		sharesEpoch := leaderEpoch >= 0 && p.Next <= end && log.Epochs().At(p.Next-1) == leaderEpoch
		if topicReplaced || sharesEpoch {
			return log
		}
	}
	return nil
}

// askSource gives no loss if latest continues the position.
func askSource(ctx context.Context, source Source, latest *spool.Log, p claim.Position) (*Loss, error) {
	start, end := latest.Range()
	if ingest.TopicID(latest).Differs(p.TopicID) {
		id, listed := source.ListedTopicID()
		if !listed || id != ingest.TopicID(latest) {
			return nil, errors.New("the spool and the target disagree on the source topic's id")
		}
		incident := claim.Incident{Kind: claim.SourceRecreated, From: p.Next, To: p.Next}
		return &Loss{Incident: incident, NewLog: latest, Next: min(start, source.View().Start)}, nil
	}

	fork, continues, err := source.Confirm(ctx, latest, p.Next, p.Epochs)
	if err != nil {
		return nil, fmt.Errorf("confirm offset %d with the source: %w", p.Next, err)
	}
	if continues {
		return nil, nil
	}

	forkEpoch := p.Epochs.At(fork)
	if fork < end && forkEpoch >= 0 && latest.Epochs().At(fork) == forkEpoch {
		return nil, errors.New("the source's log was truncated, and fetching has not noticed yet")
	}
	incident := claim.Incident{Kind: claim.SourceTruncated, From: fork, To: p.Next}
	return &Loss{Incident: incident, NewLog: latest, Next: fork}, nil
}
