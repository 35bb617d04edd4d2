package ingest

// How a partition leaves. Package retire decides when.

import (
	"errors"
	"slices"

	"mirrord/spool"
)

// Stage is how far a partition is on its way out.
type Stage int

// The stages, in their order. Only a Retired partition can go back, to Mirrored.
const (
	Mirrored Stage = iota
	// Leaving is losing its subscribers, and gets none after a restart.
	Leaving
	// Retired has no subscriber. It stays for the records that its class retains.
	Retired
	// Dropped is no longer among the source's partitions.
	Dropped
)

// ErrListed is the refusal to retire a partition that the source has.
var ErrListed = errors.New("the source lists the topic, and a mirror selects it")

// Stage gives the partition's.
func (p *Partition) Stage() Stage {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stage
}

// setStage needs the source's stages, once the partition has been added.
func (p *Partition) setStage(stage Stage) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stage = stage
}

// Leave makes Leaving those of a topic's partitions that are Mirrored. That is stored first:
// a lane that came back after a restart might find its state gone, and copy the spool again.
func (s *Source) Leave(partitions []*Partition) error {
	s.stages.Lock()
	defer s.stages.Unlock()

	partitions = slices.DeleteFunc(slices.Clone(partitions), func(p *Partition) bool { return p.Stage() != Mirrored })
	meta := s.cluster.Metadata()
	if slices.ContainsFunc(partitions, func(p *Partition) bool { return meta.Lists(p.TopicPartition) }) {
		return ErrListed
	}

	s.noteRetired(partitions, true)
	if err := s.saveNote(); err != nil {
		s.noteRetired(partitions, false)
		return err
	}

	for _, p := range partitions {
		p.setStage(Leaving)
	}
	return nil
}

func (s *Source) noteRetired(partitions []*Partition, retired bool) {
	s.mu.Lock()
	defer s.mu.Unlock()

	for _, p := range partitions {
		topic := s.topics[p.Topic]
		topic.Retired = slices.DeleteFunc(slices.Clone(topic.Retired), func(number int32) bool { return number == p.Partition })
		if retired {
			topic.Retired = append(topic.Retired, p.Partition)
		}
		s.topics[p.Topic] = topic
	}
}

// Retire is for Leaving partitions whose subscribers have left.
func (s *Source) Retire(partitions []*Partition) {
	s.stages.Lock()
	defer s.stages.Unlock()

	for _, p := range partitions {
		if p.Stage() == Leaving {
			p.setStage(Retired)
		}
	}
}

// revive gives subscribers again to a Retired partition that the source lists.
func (s *Source) revive(p *Partition) {
	s.stages.Lock()
	defer s.stages.Unlock()
	if p.Stage() != Retired {
		return
	}

	s.noteRetired([]*Partition{p}, false)
	p.setStage(Mirrored)
	s.attach(p)
	s.Release()
}

// Drop deletes a topic's Retired partitions from the spool, and forgets them. The note goes
// last, so that what a crash leaves is still known to be retired.
func (s *Source) Drop(topic string, partitions []*Partition) error {
	s.stages.Lock()
	defer s.stages.Unlock()

	if slices.ContainsFunc(partitions, func(p *Partition) bool { return p.Stage() != Retired }) {
		return ErrListed
	}
	var logs []*spool.Log
	for _, p := range partitions {
		logs = append(logs, p.Logs()...)
	}
	if err := s.Spool.Drop(logs); err != nil {
		return err
	}

	s.noteRetired(partitions, false)
	s.mu.Lock()
	for _, p := range partitions {
		delete(s.partitions, p.TopicPartition)
	}
	s.sorted = nil
	s.mu.Unlock()

	for _, p := range partitions {
		p.setStage(Dropped)
	}
	s.unbalanced.Raise()
	if s.cluster.Metadata().Topics[topic] == nil {
		s.forgetTopic(topic)
	}
	return s.saveNote()
}

// ForgetUnselected drops what is remembered of a topic that no mirror selects.
func (s *Source) ForgetUnselected(topic string) error {
	s.stages.Lock()
	defer s.stages.Unlock()

	s.forgetTopic(topic)
	return s.saveNote()
}

func (s *Source) forgetTopic(topic string) {
	s.notices.Forget("tombstones "+topic, "oversized "+topic)
	s.Origins.forget(topic)

	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.topics, topic)
	delete(s.policies, topic)
	delete(s.counts, topic)
}
