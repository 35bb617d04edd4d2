// Package retire takes topics out of a running daemon: by itself those that the source has
// deleted and every target has, and on an operator's word those that it cannot decide on.
//
// A topic's partitions go together, through the stages of package ingest. Their state on a
// target stays for as long as the copy does, and each link sweeps that.
package retire

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"mirrord/internal/kafka"
	"mirrord/internal/notice"
	"mirrord/internal/pause"
	"mirrord/internal/status"
	"mirrord/mirror/internal/ingest"
	"mirrord/mirror/internal/lane"
	"mirrord/mirror/internal/link"
)

const (
	passEvery = time.Second
	// detachTimeout keeps a lane that waits for a broker from holding up an operator for long.
	detachTimeout = 20 * time.Second
)

// Service retires the topics of one source. It is safe for concurrent use.
type Service struct {
	source  *ingest.Source
	links   []*link.Link
	notices *notice.Logger

	turn     *semaphore.Weighted // held by a pass, or by an operator's command
	findings atomic.Pointer[[]status.Finding]
}

// New takes all the links from the source.
func New(source *ingest.Source, links []*link.Link) *Service {
	return &Service{source: source, links: links, notices: notice.NewLogger(source.Log), turn: semaphore.NewWeighted(1)}
}

// Run retires topics until ctx ends.
func (s *Service) Run(ctx context.Context) {
	for pause.For(ctx, passEvery+s.source.Pace()) {
		if s.turn.Acquire(ctx, 1) != nil {
			return
		}
		err := s.pass(ctx)
		s.turn.Release(1)
		s.notices.Track(ctx, "retire", err, "cannot retire a deleted topic", "deleted topics are retired again")
	}
}

// Findings names the deleted topics whose records the spool keeps.
func (s *Service) Findings() []status.Finding {
	if findings := s.findings.Load(); findings != nil {
		return *findings
	}
	return nil
}

func (s *Service) pass(ctx context.Context) error {
	var failures error
	fail := func(err error) {
		if !errors.Is(err, ingest.ErrListed) { // the topic is back, and stays
			failures = errors.Join(failures, err)
		}
	}

	topics := s.topics(func(t *topic) bool { return t.isGone() || t.has(ingest.Leaving) })
	for _, t := range topics {
		if t.finished() {
			fail(s.source.Leave(t.partitions))
		}
	}
	fail(s.detach(ctx, topics))

	var findings []status.Finding
	for _, t := range topics {
		if t.has(ingest.Mirrored) || t.has(ingest.Leaving) || t.retains() {
			findings = append(findings, s.kept(t)...)
		} else {
			fail(s.drop(t))
		}
	}
	s.findings.Store(&findings)
	return failures
}

// topics gives the chosen ones among those with partitions that the source does not list.
func (s *Service) topics(chosen func(*topic) bool) []*topic {
	var all []*topic
	byPartition := map[kafka.TopicPartition]*topic{}
	unlisted := s.source.Unlisted()
	for _, name := range slices.Sorted(maps.Keys(unlisted)) {
		t := &topic{name: name, partitions: unlisted[name]}
		if !chosen(t) {
			continue
		}
		all = append(all, t)
		for _, p := range t.partitions {
			byPartition[p.TopicPartition] = t
		}
	}
	if len(all) == 0 {
		return nil
	}

	for _, k := range s.links {
		targetUp := k.Cluster().Up
		for _, l := range k.Lanes() {
			if t := byPartition[l.From]; t != nil {
				t.lanes = append(t.lanes, progressOf(l, targetUp))
			}
		}
	}
	return all
}

// detach removes the lanes of topics that are leaving, which makes them Retired.
func (s *Service) detach(ctx context.Context, topics []*topic) error {
	topics = slices.DeleteFunc(slices.Clone(topics), func(t *topic) bool { return !t.has(ingest.Leaving) })
	if len(topics) == 0 {
		return nil
	}
	var partitions []kafka.TopicPartition
	for _, t := range topics {
		for _, p := range t.partitions {
			if p.Stage() == ingest.Leaving {
				partitions = append(partitions, p.TopicPartition)
			}
		}
	}

	ctx, cancel := context.WithTimeout(ctx, detachTimeout)
	defer cancel()
	for _, k := range s.links {
		if err := k.Detach(ctx, partitions...); err != nil {
			return fmt.Errorf("a lane is still waiting for target %s: %w", k.Target, err)
		}
	}

	for _, t := range topics {
		s.source.Retire(t.partitions)
		s.source.Log.Info("a topic is retired; its copies stay", slog.String("topic", t.name), slog.Int("partitions", len(t.partitions)))
	}
	return nil
}

func (s *Service) drop(t *topic) error {
	if err := s.source.Drop(t.name, t.partitions); err != nil {
		return fmt.Errorf("delete topic %s from the spool: %w", t.name, err)
	}

	// A kill can have left the checkpoints of lanes that were never made again.
	if s.source.Topic(t.name).Partitions == 0 {
		for _, k := range s.links {
			k.ForgetCheckpoints(t.name)
		}
	}
	return nil
}

// kept says what the spool keeps of a deleted topic, if anything.
func (s *Service) kept(t *topic) []status.Finding {
	var text string
	switch undelivered := t.undelivered(); {
	case undelivered > 0:
		text = fmt.Sprintf("the spool keeps %d offsets of it until they are delivered", undelivered)
	case t.retains():
		text = fmt.Sprintf("the spool keeps %d bytes of it that class %s retains", t.bytes(), t.partitions[0].Policy().Name)
	default:
		return nil
	}
	return []status.Finding{keptFinding(s.source.Kafka().Name, t.name, "the topic is deleted, and "+text)}
}

func keptFinding(source, topic, text string) status.Finding {
	return status.Finding{Warning: true, Kind: status.KindKept, Subject: topic + " on " + source, Text: text + "; `mirrord lane forget` drops them"}
}

func progressOf(l *lane.Lane, targetUp bool) progress {
	snapshot := l.Snapshot()
	p := progress{unacknowledged: len(status.Unacknowledged(snapshot.Losses))}
	p.spooled, p.total = l.Undelivered()

	inDoubt := snapshot.State == status.Starting || snapshot.State == status.Retrying
	p.settled = targetUp && (!inDoubt || snapshot.Phase == lane.OwnedElsewhere)
	return p
}
