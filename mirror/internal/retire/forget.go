package retire

// `mirrord lane forget`.

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"mirrord/internal/control"
	"mirrord/mirror/internal/ingest"
	"mirrord/mirror/internal/link"
)

// Forget drops a topic that the source does not list, be it deleted, hidden or out of reach.
// It reports false if the source has no such partition in this daemon.
func (s *Service) Forget(ctx context.Context, c control.ForgetCommand) (control.Forgotten, bool) {
	out := control.Forgotten{Source: s.source.Kafka().Name, Topic: c.Topic}
	if !slices.ContainsFunc(s.source.Partitions(), func(p *ingest.Partition) bool { return p.Topic == c.Topic }) {
		return out, false
	}

	err := s.turn.Acquire(ctx, 1)
	if err == nil {
		err = s.forget(ctx, c, &out)
		s.turn.Release(1)
	}
	if errors.Is(err, ingest.ErrListed) {
		err = fmt.Errorf("%w; delete it there, or blacklist it and send SIGHUP", ingest.ErrListed)
	}
	if err != nil {
		out.Error = err.Error()
	}
	return out, true
}

func (s *Service) forget(ctx context.Context, c control.ForgetCommand, out *control.Forgotten) error {
	topics := s.topics(func(t *topic) bool { return t.name == c.Topic })
	if len(topics) == 0 {
		return ingest.ErrListed
	}
	t := topics[0]
	out.Partitions = len(t.partitions)
	out.Bytes = t.bytes()
	out.Undelivered = t.undelivered()
	out.Losses = t.unacknowledged()
	if t.retains() {
		out.RetainedBy = t.partitions[0].Policy().Name
	}
	contact := s.source.Contact()
	out.SourceSilent = !contact.Succeeded || contact.Err != nil

	if err := refusal(c, out); err != nil || c.DryRun {
		return err
	}
	if err := s.source.Leave(t.partitions); err != nil {
		return err
	}
	logForgotten(s.source.Log, out)
	if err := s.detach(ctx, topics); err != nil {
		return fmt.Errorf("%w; the topic goes once that ends", err)
	}
	return s.drop(t)
}

// ForgetRest drops what is left of a topic that has no lanes: what the spool remembers of it, and
// its state on each target whose copy is deleted.
func (s *Service) ForgetRest(ctx context.Context, c control.ForgetCommand, out *control.Forgotten) error {
	hasLanes := slices.ContainsFunc(s.source.Partitions(), func(p *ingest.Partition) bool { return p.Topic == c.Topic })
	if !c.DryRun && !hasLanes {
		for _, k := range s.links {
			k.ForgetCheckpoints(c.Topic)
		}
		if err := s.source.ForgetUnselected(c.Topic); err != nil {
			return err
		}
	}

	for _, k := range s.links {
		if !k.Cluster().Up {
			out.Unreachable = append(out.Unreachable, k.Target)
			continue
		}
		fate, err := k.ForgetState(ctx, c.Topic, c.DryRun)
		if err != nil {
			return fmt.Errorf("remove its state from target %s: %w", k.Target, err)
		}
		switch fate {
		case link.StateRemoved:
			out.StateRemoved = append(out.StateRemoved, k.Target)
		case link.StateInUse:
			out.StateInUse = append(out.StateInUse, k.Target)
		case link.StateUntouched:
		}
	}
	return nil
}

// refusal lets a dry run through, which is how an operator finds out what would be lost.
func refusal(c control.ForgetCommand, out *control.Forgotten) error {
	switch {
	case c.Force || c.DryRun:
		return nil
	case out.Undelivered > 0:
		return fmt.Errorf("%d offsets are not delivered, and the spool may have their only copy; add --force to drop them", out.Undelivered)
	case out.SourceSilent:
		return errors.New("the source does not answer, and may still have the topic; wait for it, or add --force")
	case out.Losses > 0:
		return errors.New("it has losses that nobody has acknowledged; run `mirrord lane acknowledge` first, or add --force")
	default:
		return nil
	}
}
