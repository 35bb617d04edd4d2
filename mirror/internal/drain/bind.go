package drain

// How a lane finds its position in the spool, and gets across what is not there.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"mirrord/internal/control"
	"mirrord/internal/status"
	"mirrord/mirror/internal/ingest"
	"mirrord/mirror/internal/state"
	"mirrord/spool"
	"mirrord/spool/batch"
)

// bind finds the generation that continues the claim's position.
func (l *lane) bind(ctx context.Context, _ *state.Store) error {
	logs, p := l.source.Logs(), &l.writer.Position
	if len(logs) == 0 {
		return awaitSource(cmp.Or(l.source.View().LastError, errNoSource))
	}
	if l.log != nil && l.log.Identity().ID == p.Log && slices.Contains(logs, l.log) {
		l.setFetching(l.assigned())
		return nil
	}
	log := recognise(logs, *p)
	if log == nil {
		log = logs[len(logs)-1]
		if err := l.confirm(ctx, log); err != nil {
			return err
		}
	}
	l.log, l.reader, p.Log = log, log.NewReader(), log.Identity().ID
	l.publish(&l.writer.Claim)
	l.bound.Store(true)
	l.setFetching(l.assigned())
	l.link.Source.Release()
	return nil
}

// recognise finds a position's generation without asking the source.
func recognise(logs []*spool.Log, p state.Position) *spool.Log {
	epoch := p.Epochs.At(p.Next - 1)
	if at := slices.IndexFunc(logs, func(log *spool.Log) bool { return log.Identity().ID == p.Log }); at >= 0 {
		// After a power loss the lane can be ahead of its log, which may then have
		// been filled from a source that was truncated in between.
		_, end := logs[at].Range()
		if own := logs[at].Epochs().At(p.Next - 1); at < len(logs)-1 || p.Next <= end && (own == epoch || min(own, epoch) < 0) {
			return logs[at]
		}
	}
	replaced := ingest.TopicID(logs[len(logs)-1]).Differs(p.TopicID)
	for _, log := range slices.Backward(logs) {
		_, end := log.Range()
		// One leader epoch is one log, so sharing it at an offset means sharing all before.
		if !ingest.TopicID(log).Differs(p.TopicID) && (replaced || epoch >= 0 && p.Next <= end && log.Epochs().At(p.Next-1) == epoch) {
			return log
		}
	}
	return nil
}

// confirm asks the source whether latest continues the position, and if it does
// not, moves the lane to where the two part.
func (l *lane) confirm(ctx context.Context, latest *spool.Log) error {
	p := l.writer.Position
	if ingest.TopicID(latest).Differs(p.TopicID) {
		topic := l.link.Source.Kafka().Metadata().Topics[l.source.Topic]
		if topic == nil || topic.ID != ingest.TopicID(latest) {
			return awaitSource(errors.New("the spool and the target disagree on the source topic's id"))
		}
		start, _ := latest.Range()
		return l.move(latest, min(start, l.source.View().Start), state.Incident{Kind: state.SourceRecreated, From: p.Next, To: p.Next})
	}
	fork, continues, err := l.source.Confirm(ctx, latest, p.Next, p.Epochs)
	if err != nil {
		return awaitSource(fmt.Errorf("confirm offset %d with the source: %w", p.Next, err))
	} else if continues {
		return nil
	}
	if _, end := latest.Range(); fork < end && p.Epochs.At(fork) >= 0 && latest.Epochs().At(fork) == p.Epochs.At(fork) {
		return awaitSource(errors.New("the source was truncated, and ingest has not noticed yet"))
	}
	return l.move(latest, fork, state.Incident{Kind: state.SourceTruncated, From: fork, To: p.Next})
}

// move ends the claim, so that the next one starts a new lineage in log.
func (l *lane) move(log *spool.Log, next int64, why state.Incident) error {
	l.lose(why)
	l.retire(&state.Position{Lineage: l.writer.Position.Lineage + 1, TopicID: ingest.TopicID(log), Log: log.Identity().ID, Next: next})
	return errAgain
}

// lose records that the source's records could not all be mirrored.
func (l *lane) lose(incident state.Incident) {
	l.report(l.writer.Record(incident))
	if l.mirror.HaltOnLoss {
		l.writer.Hold = state.Halted
	}
}

// bridge deals with a gap, or the end of a generation, at the lane's position.
func (l *lane) bridge(ctx context.Context, _ *state.Store) error {
	p, later := &l.writer.Position, l.source.After(l.log)
	if gap := l.dropped; gap != nil {
		if l.dropped = nil; l.droppedAt == l.writer.Settled && gap.From >= p.Next {
			return l.cross(ctx, gap)
		}
	}
	header, err := l.reader.Peek(p.Next)
	var gap *spool.Gap
	switch {
	case errors.As(err, &gap):
		return l.cross(ctx, gap)
	case err != nil:
		return &obstacle{state: status.Retrying, cause: fmt.Errorf("read the spool: %w", err), remedy: "check the spool's disk"}
	case header != nil || later == nil:
		return nil
	}
	p.Next = max(p.Next, l.reader.End())
	id := later.Identity()
	if !ingest.TopicID(later).Differs(p.TopicID) {
		return l.move(later, id.Fork, state.Incident{Kind: state.SourceTruncated, From: id.Fork, To: p.Next})
	}
	unfetched := max(0, id.Abandoned-p.Next)
	return l.move(later, id.Fork, state.Incident{Kind: state.SourceRecreated, From: p.Next, To: p.Next + unfetched, Lost: unfetched})
}

// cross gets a gap's records from the source if it may have them, and otherwise
// records them as lost.
func (l *lane) cross(ctx context.Context, gap *spool.Gap) error {
	kind, to := state.SourceRemoved, gap.To
	switch gap.Reason {
	case spool.Missing:
		if err := l.link.stashes.Acquire(ctx, 1); err != nil {
			return err
		}
		got, err := l.source.Refetch(ctx, l.log, gap.From, gap.To)
		l.stash = &stash{batches: got.Batches, end: got.Next, epoch: got.Epoch}
		if err != nil {
			return &obstacle{state: status.Waiting, awaits: control.Skip, cause: fmt.Errorf("%w, and the source cannot supply them: %w", gap, err),
				remedy: "bring the source back, or run `mirrord lane skip` to go on without them"}
		} else if !got.Lost {
			return nil
		}
		to = got.Next
	case spool.Dropped:
		kind = state.Dropped
	case spool.Lost:
	}
	l.lose(state.Incident{Kind: kind, From: gap.From, To: to, Lost: to - gap.From})
	l.passOver(to, -1)
	l.writer.Save()
	return errAgain
}

// passOver moves the position past offsets that will not be delivered.
func (l *lane) passOver(next int64, epoch int32) {
	if p := &l.writer.Position; next > p.Next {
		p.Next = next
		p.Epochs.Note(next-1, epoch)
		l.publish(&l.writer.Claim)
	}
}

// batches is where a lane reads: the spool, or a stash.
type batches interface {
	Peek(offset int64) (batch.Batch, error)
	Read(offset int64, buf []byte, want int) ([]byte, error)
	Advance(batch.Batch)
}

// stash is part of a gap, fetched for one lane. It bypasses the spool, so that a
// full spool cannot keep a lane from getting to the segments that fill it.
type stash struct {
	batches []byte
	end     int64
	epoch   int32
}

func (s *stash) Peek(offset int64) (batch.Batch, error) {
	for ; len(s.batches) > 0; s.Advance(s.first()) {
		if s.first().EndOffset() > offset {
			return s.first(), nil
		}
	}
	return nil, nil
}

func (s *stash) Read(_ int64, buf []byte, want int) ([]byte, error) {
	n := len(s.first())
	for n < len(s.batches) && n+batch.Batch(s.batches[n:]).Size() <= want {
		n += batch.Batch(s.batches[n:]).Size()
	}
	return append(buf[:0], s.batches[:n]...), nil
}

func (s *stash) Advance(b batch.Batch) { s.batches = s.batches[len(b):] }

func (s *stash) first() batch.Batch { return s.batches[:batch.Batch(s.batches).Size()] }

func (l *lane) dropStash() {
	if l.stash != nil {
		l.stash = nil
		l.link.stashes.Release(1)
	}
}
