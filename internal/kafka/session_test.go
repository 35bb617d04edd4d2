package kafka

import (
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

// cache is a broker's side of a session: the offset by partition.
type cache map[wireName]int64

func (c cache) apply(request *kmsg.FetchRequest) {
	name := func(topic string, id [16]byte, partition int32) wireName {
		if request.Version > oldestFetch {
			return wireName{id: id, partition: partition}
		}
		return wireName{topic: topic, partition: partition}
	}
	if request.SessionEpoch <= 0 {
		clear(c)
	}
	for _, topic := range request.Topics {
		for _, p := range topic.Partitions {
			c[name(topic.Topic, topic.TopicID, p.Partition)] = p.FetchOffset
		}
	}
	for _, topic := range request.ForgottenTopics {
		for _, partition := range topic.Partitions {
			delete(c, name(topic.Topic, topic.TopicID, partition))
		}
	}
}

func TestTheBrokersSessionAlwaysHoldsWhatWeWant(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var s Session
		version, broker, wants := rapid.SampledFrom([]int16{oldestFetch, newestFetch}).Draw(t, "version"), cache{}, map[TopicPartition]Want{}
		set := func(w Want) {
			s.Set(w)
			wants[w.TopicPartition] = w
		}
		for i := range int32(fewPartitions + 1) {
			set(Want{Route: Route{TopicPartition: TopicPartition{"steady", i}, TopicID: "steadyAAAAAAAAAAAAAAAA"}})
		}
		partition := func(t *rapid.T) TopicPartition {
			return TopicPartition{"changing", rapid.Int32Range(0, 2).Draw(t, "partition")}
		}
		t.Repeat(map[string]func(*rapid.T){
			"set": func(t *rapid.T) {
				id := rapid.SampledFrom([]TopicID{"firstAAAAAAAAAAAAAAAAA", "secondAAAAAAAAAAAAAAAA"}).Draw(t, "id")
				set(Want{Route: Route{TopicPartition: partition(t), TopicID: id}, Offset: rapid.Int64Range(0, 2).Draw(t, "offset")})
			},
			"forget": func(t *rapid.T) {
				tp := partition(t)
				s.Forget(tp)
				delete(wants, tp)
			},
			"fetch": func(t *rapid.T) {
				broker.apply(s.request(FetchOptions{}, version))
				s.advance(rapid.SampledFrom([]int32{7, 7, 7, 0}).Draw(t, "session, or none if the cache is full"))
				want := cache{}
				for _, w := range wants {
					if want[nameOf(w.Route, version)] = w.Offset; s.index[nameOf(w.Route, version)] == nil {
						t.Fatalf("an answer for %s would be dropped", w.TopicPartition)
					}
				}
				if !maps.Equal(broker, want) {
					t.Fatalf("the broker has %d partitions for our %d, or other offsets", len(broker), len(want))
				}
			},
		})
	})
}
