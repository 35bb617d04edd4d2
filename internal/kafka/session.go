package kafka

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// fewPartitions are cheaper to name in every request than a broker's session is to keep.
const fewPartitions = 32

// Session is what one connection keeps fetching. With many partitions the broker
// remembers them, and both sides then speak only of those that have changed. The
// zero value is empty. It is for one goroutine.
type Session struct {
	id, epoch int32 // the next request names every partition if epoch is 0
	version   int16
	round     uint64
	throttled bool // the last answer was left empty for that
	wants     map[TopicPartition]*wanted
	index     map[wireName]*wanted
	changed   []*wanted
	forgotten map[TopicPartition]Route
}

type wanted struct {
	Want
	changed bool
	served  uint64 // the round in which it last had data
}

// Len is the number of partitions.
func (s *Session) Len() int { return len(s.wants) }

// Incremental reports whether the broker remembers the partitions.
func (s *Session) Incremental() bool { return s.epoch > 0 }

// Vouches reports whether a partition that the last answer left out is unchanged.
func (s *Session) Vouches() bool { return s.Incremental() && !s.throttled }

// Set adds a partition, or changes what is asked of it.
func (s *Session) Set(want Want) {
	w := s.wants[want.TopicPartition]
	switch {
	case w == nil:
		if w = new(wanted); s.wants == nil {
			s.wants, s.forgotten = map[TopicPartition]*wanted{}, map[TopicPartition]Route{}
		}
		s.wants[want.TopicPartition] = w
		if old, ok := s.forgotten[want.TopicPartition]; ok && old.TopicID != want.TopicID {
			s.Restart()
		}
		delete(s.forgotten, want.TopicPartition)
	case w.Want == want:
		return
	case w.TopicID != want.TopicID:
		s.Restart()
	}
	if w.Want = want; !w.changed {
		w.changed, s.changed = true, append(s.changed, w)
	}
}

// Forget removes a partition.
func (s *Session) Forget(tp TopicPartition) {
	if w := s.wants[tp]; w != nil {
		delete(s.wants, tp)
		delete(s.index, nameOf(w.Route, s.version))
		if s.forgotten[tp] = w.Route; len(s.wants) == 0 {
			s.Restart()
		}
	}
}

// Restart makes the next request name every partition.
func (s *Session) Restart() { s.epoch = 0 }

// pending gives what the next request must name. The broker fills a response in
// order, so those that had data longest ago go first. In a session it sees to that itself.
func (s *Session) pending(newest int16) (all []*wanted) {
	for _, w := range s.changed {
		if w.changed = false; s.wants[w.TopicPartition] == w {
			all = append(all, w)
		}
		if w.TopicID == "" && s.version > lastNamed {
			s.Restart()
		}
	}
	if s.changed = s.changed[:0]; s.epoch > 0 {
		return all
	}
	clear(s.forgotten)
	s.version, s.index = newest, make(map[wireName]*wanted, len(s.wants))
	all = slices.SortedFunc(maps.Values(s.wants), func(a, b *wanted) int { return cmp.Or(cmp.Compare(a.served, b.served), cmp.Compare(a.Topic, b.Topic)) })
	if slices.ContainsFunc(all, func(w *wanted) bool { return w.TopicID == "" }) {
		s.version = lastNamed
	}
	return all
}

// Fetch asks for the session's partitions, and calls visit for each one answered.
func (c *Conn) Fetch(ctx context.Context, opt FetchOptions, s *Session, visit func(Want, *Fetched)) error {
	defer c.cluster.stopwatches.Fetch.stop(time.Now())

	err := c.interruptible(ctx, func() error { return c.fetch(ctx, opt, s, visit) })
	if err != nil {
		s.Restart()
	}
	if Is(err, sarama.ErrFetchSessionIDNotFound, sarama.ErrInvalidFetchSessionEpoch, sarama.ErrFetchSessionTopicIDError) {
		return nil
	}
	return err
}

func (s *Session) request(opt FetchOptions, newest int16) *kmsg.FetchRequest {
	wants, request := s.pending(newest), kmsg.NewPtrFetchRequest()
	request.Version, request.SessionID, request.SessionEpoch = s.version, s.id, s.epoch
	if s.epoch == 0 && s.Len() <= fewPartitions {
		request.SessionEpoch = -1
	}
	request.MaxWaitMillis, request.MinBytes, request.MaxBytes = int32(opt.Wait.Milliseconds()), 1, opt.MaxBytes
	if opt.Committed {
		request.IsolationLevel = 1
	}
	for i, w := range wants {
		if i == 0 || w.Topic != wants[i-1].Topic || w.TopicID != wants[i-1].TopicID {
			request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: w.Topic, TopicID: w.TopicID.wire()})
		}
		p, topic := kmsg.NewFetchRequestTopicPartition(), &request.Topics[len(request.Topics)-1]
		p.Partition, p.CurrentLeaderEpoch, p.FetchOffset = w.Partition, w.Epoch, w.Offset
		p.LastFetchedEpoch, p.PartitionMaxBytes = w.LastEpoch, w.MaxBytes
		topic.Partitions, s.index[nameOf(w.Route, s.version)] = append(topic.Partitions, p), w
	}
	for _, r := range s.forgotten {
		request.ForgottenTopics = append(request.ForgottenTopics, kmsg.FetchRequestForgottenTopic{Topic: r.Topic, TopicID: r.TopicID.wire(), Partitions: []int32{r.Partition}})
	}
	clear(s.forgotten)
	s.round++
	return request
}

func (s *Session) advance(id int32) {
	if s.id, s.epoch = id, max(1, s.epoch+1); id == 0 {
		s.Restart()
	}
}
