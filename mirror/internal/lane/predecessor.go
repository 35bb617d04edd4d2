package lane

// Coming back after a rollback, during which MirrorMaker has copied in our place.

import (
	"context"

	"mirrord/config"
	"mirrord/mirror/internal/claim"
	"mirrord/mirror/internal/state"
)

// Predecessor is the MirrorMaker that a mirror takes over from. Package mm2 has it, and
// imports this one. Its errors are Problems.
type Predecessor interface {
	// AwaitStop fails while MirrorMaker is known to run.
	AwaitStop(ctx context.Context, m *config.Mirror) error
	// CopiedUpTo gives the source offset up to which MirrorMaker has copied, if that is
	// ahead of the claim.
	CopiedUpTo(ctx context.Context, l *Lane, c claim.Claim, store *state.Store) (next int64, ahead bool, err error)
}

// ResumesPredecessor reports a mirror that takes over from MirrorMaker, whose stored
// offsets hold for any partition, whenever we come to it.
func ResumesPredecessor(m *config.Mirror) bool {
	return m.Start.MM2 || m.Start.Group != "" && m.Start.Group == m.CommitGroup
}

// passPredecessor moves the lane past what MirrorMaker has copied since we last ran.
func (w *work) passPredecessor(ctx context.Context) error {
	l := w.lane
	held := w.held
	if !ResumesPredecessor(l.Mirror) || w.checkedPredecessor {
		held.Overtaken = nil
		return nil
	}

	// The topic's other lanes ask for this, after the claim has forgotten it.
	if held.Overtaken != nil {
		l.update(func(s *Snapshot) { s.Overtaken = true })
	}
	next, ahead, err := l.env.Predecessor.CopiedUpTo(ctx, l, held.Claim, held.store())
	if err != nil {
		return err
	}
	if ahead {
		l.logger().Info("going on from MirrorMaker's stored offset, which is ahead of ours", "from", held.Position.Next, "to", next)
		held.PassInterlude(next)
		w.publish()
	}

	w.checkedPredecessor = true
	held.Overtaken = nil
	held.store().Save(held.Author)
	return nil
}
