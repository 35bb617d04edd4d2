package handover

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"mirrord/internal/kafka"
	"mirrord/mirror/internal/state"
)

var errNotStarted = errors.New("the lane has not started")

// ErrExpired is wrapped by the error for a record that the target has removed.
var ErrExpired = errors.New("the target no longer holds the record")

// Surveyed is a lane's offset map, brought up to the target's end.
type Surveyed struct {
	History *state.History
	Span    kafka.Span
	Map     state.Map
	// Unsure, unless nil, says why nothing is known from the map's end on.
	Unsure error
	Err    error
	// If Err is ErrKeyed, Trail is the topic's map and Starts where its partitions begin.
	Trail  state.Trail
	Starts map[kafka.TopicPartition]kafka.Offset
}

// Survey reconciles lanes without claiming them or writing anything, so it is
// safe beside their writer. The store must have been read before the call.
func Survey(ctx context.Context, cluster *kafka.Cluster, store *state.Store, lanes []state.Lane) (map[state.Lane]*Surveyed, error) {
	return survey(ctx, cluster, store, lanes, true)
}

// Stored is Survey without reading the target's batches. Its maps end where their
// writers last stored their progress.
func Stored(ctx context.Context, cluster *kafka.Cluster, store *state.Store, lanes []state.Lane) (map[state.Lane]*Surveyed, error) {
	return survey(ctx, cluster, store, lanes, false)
}

func survey(ctx context.Context, cluster *kafka.Cluster, store *state.Store, lanes []state.Lane, read bool) (map[state.Lane]*Surveyed, error) {
	partitions, earlier := make([]kafka.TopicPartition, len(lanes)), make([]state.Claim, len(lanes))
	for i, lane := range lanes {
		partitions[i] = lane.Target()
		earlier[i], _ = store.Current(lane)
	}
	// Ends before plans, since a plan is stored before the records that follow it.
	spans := cluster.Spans(ctx, partitions)
	if err := store.CatchUp(ctx); err != nil {
		return nil, err
	}
	all := make(map[state.Lane]*Surveyed, len(lanes))
	keyed := map[string]*Surveyed{}
	var group errgroup.Group
	group.SetLimit(parallelReads)
	for i, lane := range lanes {
		s := &Surveyed{History: store.History(lane), Span: spans[lane.Target()]}
		if all[lane] = s; s.History.Current() != nil && s.History.Current().Keyed {
			if keyed[lane.TargetTopic] == nil {
				starts := cluster.Offsets(ctx, cluster.Metadata().Partitions(lane.TargetTopic), kafka.Earliest)
				keyed[lane.TargetTopic] = &Surveyed{Trail: store.Trail(lane, s.History.Current().TargetID), Starts: starts}
			}
			s.Err, s.Trail, s.Starts = ErrKeyed, keyed[lane.TargetTopic].Trail, keyed[lane.TargetTopic].Starts
			continue
		}
		group.Go(func() error {
			s.Err = s.examine(ctx, cluster, earlier[i], read)
			return nil
		})
	}
	return all, group.Wait()
}

func (s *Surveyed) examine(ctx context.Context, cluster *kafka.Cluster, earlier state.Claim, read bool) error {
	current := s.History.Current()
	if current == nil {
		return errNotStarted
	}
	route, err := cluster.Metadata().Route(s.History.Lane.Target())
	if err = cmp.Or(err, s.Span.Err); err != nil {
		return err
	}
	if route.TopicID.Differs(current.TargetID) {
		return ErrTargetRecreated
	}
	if s.Span.End >= earlier.Checked || current.ID != earlier.ID {
		s.Span.End = max(s.Span.End, current.Checked) // its writer has moved on since we asked
	}
	span := s.Span
	if !read || current.Hold == state.Promoted && current.Closed {
		span.End = min(span.End, current.Checked)
	}
	found, err := Examination{Cluster: cluster, Route: route, History: s.History, Span: span, Sent: Unlimited}.Run(ctx)
	if err != nil {
		return err
	}
	s.Map = s.History.Map(found.Tail)
	switch {
	case found.Cut != nil:
		s.Map = s.Map.Before(*found.Cut)
		s.Unsure = fmt.Errorf("the target has lost what it had acknowledged from its offset %d on", *found.Cut)
	case found.Doubtful > 0:
		s.Unsure = errors.New("the target has removed the batches that would show what was delivered last")
	}
	return nil
}

// Translate is Map.Translate, with an error for every answer that would be a guess.
func (s *Surveyed) Translate(offset int64) (state.Translation, error) {
	if s.Err != nil {
		return state.Translation{}, s.Err
	}
	t, mapped := s.Map.Translate(offset)
	if i := s.History.Current().Interlude; i != nil && i.From <= offset && offset < i.To {
		return state.Translation{Offset: max(i.Target, s.Span.Start)}, nil
	}
	switch {
	case s.Unsure != nil && (len(s.Map) == 0 || mapped && t.Offset == s.Map.End()):
		return t, s.Unsure
	case !mapped:
		return t, fmt.Errorf("offset %d is older than the offset map, which begins at %d", offset, s.Map[0].From)
	case t.Offset < s.Span.Start && t.Offset < s.Map.End():
		return t, fmt.Errorf("%w for offset %d; its own first offset is %d", ErrExpired, offset, s.Span.Start)
	}
	t.Offset = max(t.Offset, s.Span.Start)
	return t, nil
}

// Reverse is Map.Reverse, with an error for every answer that would be a guess.
func (s *Surveyed) Reverse(offset int64) (int64, error) {
	if err := cmp.Or(s.Err, s.Unsure); err != nil {
		return 0, err
	} else if offset < s.Span.Start {
		return 0, fmt.Errorf("%w at its offset %d", ErrExpired, offset)
	}
	source, current := s.Map.Reverse(offset)
	if !current {
		return 0, fmt.Errorf("target offset %d is from before the source was truncated or created again", offset)
	}
	return source, nil
}
