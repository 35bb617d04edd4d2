package ingest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"mirrord/filter"
	"mirrord/internal/kafka"
	"mirrord/mirror/internal/policy"
	"mirrord/spool"
)

// doubtPatience is how long a leader may be behind us before we believe it.
const doubtPatience = 5 * time.Second

// discover finds new topics and partitions, and looks into those that fetching
// has not vouched for lately.
func (s *Source) discover(ctx context.Context) error {
	meta, err := s.cluster.Refresh(ctx)
	if err != nil {
		for _, p := range s.Partitions() {
			p.setError(err, 0)
		}
		return err
	}
	maps.DeleteFunc(s.selected, func(topic string, _ bool) bool { return meta.Topics[topic] == nil })
	var topics []string
	for name, topic := range meta.Topics {
		if !topic.Internal && filter.CheckName(name) == nil && s.selects(name) {
			topics = append(topics, name)
		}
	}
	slices.Sort(topics)
	if len(topics) == 0 {
		s.notices.Post("empty", slog.LevelWarn, "no topic matches the whitelist yet", "patterns must match the whole name")
	} else {
		s.notices.Clear("empty", "a topic matches the whitelist now")
	}
	s.describe(ctx, meta, topics)
	s.notices.Track(ctx, "note", s.saveNote(), "cannot write to the spool", "the spool can be written again")
	s.examine(ctx, meta, topics)
	return nil
}

// describe reads topics' settings: new ones at once, all once a refresh interval.
func (s *Source) describe(ctx context.Context, meta *kafka.Metadata, topics []string) {
	wanted := slices.Clone(topics)
	if time.Since(s.described) < s.Refresh {
		wanted = slices.DeleteFunc(wanted, func(name string) bool { return s.Topic(name).Settings != nil })
	} else {
		s.described = time.Now()
	}
	settings := s.cluster.TopicSettings(ctx, wanted)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range topics {
		topic, known := s.topics[name]
		topic.Partitions = int32(len(meta.Topics[name].Leaders))
		if described, ok := settings[name]; ok && described.Err == nil {
			topic.Settings = described.Own
			// A broker's default can compact too, and the target's may not.
			if cleanup := described.Effective["cleanup.policy"]; strings.Contains(cleanup, "compact") {
				topic.Settings["cleanup.policy"] = cleanup
			}
			cleaning := map[string]string{}
			for _, setting := range policy.SourceSettings {
				cleaning[setting] = described.Effective[setting]
			}
			if !maps.Equal(cleaning, topic.Cleaning) {
				topic.Cleaning, s.policies[name] = cleaning, nil
			}
		}
		if !known {
			s.Log.Info("found a topic", "topic", name, "partitions", topic.Partitions)
		}
		s.topics[name] = topic
	}
}

// examine gives each partition a current generation and a current view.
func (s *Source) examine(ctx context.Context, meta *kafka.Metadata, topics []string) {
	var due []*Partition
	var names []kafka.TopicPartition
	recent := time.Now().Add(-s.Refresh/2 - fetchWait - s.Pace())
	for _, topic := range topics {
		id, policy := meta.Topics[topic].ID, s.PolicyOf(topic)
		for i := range meta.Topics[topic].Leaders {
			tp := kafka.TopicPartition{Topic: topic, Partition: int32(i)}
			p := s.partitions[tp] // only this goroutine changes the map
			if p == nil {
				p = s.newPartition(tp, nil)
			}
			p.setPolicy(policy)
			if p.needsExamining(id, recent) {
				due, names = append(due, p), append(names, tp)
			}
		}
	}
	spans := s.cluster.Spans(ctx, names)
	for _, p := range due {
		span := spans[p.TopicPartition]
		if span.Err == nil {
			span.Err = p.reconsider(meta.Topics[p.Topic].ID, span)
		}
		if span.Err != nil {
			p.setError(span.Err, 0)
			s.changed.Raise()
		} else {
			// Only a fetch tells of an open transaction.
			stable := span.End
			if v := p.View(); v.Stable < v.End {
				stable = min(stable, v.Stable)
			}
			p.observe(span.Start, stable, span.End)
		}
		if s.partitions[p.TopicPartition] == nil {
			s.add(p)
		}
	}
	s.missUnlisted(ctx, meta)
}

// missUnlisted tells the partitions that were deleted from those that were hidden from us.
func (s *Source) missUnlisted(ctx context.Context, meta *kafka.Metadata) {
	unlisted := map[string][]*Partition{}
	for _, p := range s.Partitions() {
		if topic := meta.Topics[p.Topic]; topic == nil || int(p.Partition) >= len(topic.Leaders) {
			unlisted[p.Topic] = append(unlisted[p.Topic], p)
		}
	}
	rights, _ := s.cluster.TopicRights(ctx, slices.Collect(maps.Keys(unlisted))) // without an answer it could be either
	for topic, partitions := range unlisted {
		trouble := ErrTopicGone
		if kafka.Classify(rights[topic].Err) == kafka.Denied {
			trouble = fmt.Errorf("%w; grant Read on the source topic", rights[topic].Err)
		}
		for _, p := range partitions {
			p.setError(trouble, 0)
		}
	}
}

func (p *Partition) needsExamining(id kafka.TopicID, recent time.Time) bool {
	latest := p.Latest()
	p.mu.Lock()
	defer p.mu.Unlock()
	return latest == nil || TopicID(latest).Differs(id) || p.doubt != nil || p.view.Seen.Before(recent)
}

// reconsider starts a generation, or records a loss, if the source's log no
// longer continues ours.
func (p *Partition) reconsider(id kafka.TopicID, span kafka.Span) error {
	latest, log := p.Latest(), p.source.Log.With("topic", p.Topic, "partition", p.Partition)
	if latest == nil {
		return p.begin(id, span.Start)
	}
	if TopicID(latest).Differs(id) {
		if slices.ContainsFunc(p.Logs(), func(l *spool.Log) bool { return TopicID(l) == id }) {
			return errors.New("a broker's metadata still shows the topic that was deleted")
		}
		log.Error("the source topic was deleted and created again; mirroring the new one from its first record", "topic_id", id)
		return p.begin(id, span.Start)
	}
	_, end := latest.Range()
	fork, doubted := p.fork(latest, end, span)
	switch {
	case doubted && end < span.Start:
		log.Error("the source removed records before they were fetched", "from", end, "to", span.Start-1,
			"remedy", "raise the topic's retention, or spool.max_bytes if the spool was full")
		defer p.wake()
		p.setError(nil, 0)
		return latest.Lose(end, span.Start)
	case fork >= 0:
		log.Error("the source's log was truncated; mirroring what replaced it", "from", fork, "fetched_to", end-1,
			"remedy", "look for an unclean leader election or a lost disk on the source")
		return p.begin(id, fork)
	}
	return nil
}

// fork gives the offset at which a doubted log has parted from ours, or -1.
func (p *Partition) fork(latest *spool.Log, end int64, span kafka.Span) (at int64, doubted bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	d := p.doubt
	if d == nil || d.offset != end {
		p.doubt = nil
		return -1, false
	}
	d.lowest = min(d.lowest, span.End)
	switch {
	case d.diverges != nil:
		return max(span.Start, latest.Epochs().Fork(d.diverges.Epoch, d.diverges.End)), true
	case time.Since(d.since) < doubtPatience:
		return -1, true
	case d.lowest < end:
		return max(span.Start, d.lowest), true
	}
	return span.Start, true // the leader knows nothing of our epoch, so nothing is known to be shared
}
