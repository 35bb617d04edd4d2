package state

import (
	"maps"
	"runtime"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"mirrord/mirror/internal/claim"
)

func drawLane(t *rapid.T) claim.Lane {
	topics := rapid.SampledFrom([]string{"orders", "east.orders"})
	return claim.Lane{
		Source:      rapid.StringMatching("[123]").Draw(t, "source"),
		Topic:       topics.Draw(t, "topic"),
		Partition:   rapid.Int32Range(0, 2).Draw(t, "partition"),
		TargetTopic: topics.Draw(t, "target"),
	}
}

func TestQuestionsAboutATopicEqualAWalkOfAllLanes(t *testing.T) {
	names := map[string]string{"1": "east", "2": "east", "3": "west"}
	lanes := rapid.Custom(drawLane)

	rapid.Check(t, func(t *rapid.T) {
		s := newTestStore()
		for _, lane := range rapid.SliceOfN(lanes, 8, 40).Draw(t, "claimed") {
			author := claim.NewAuthor(lane, claim.Claim{Source: names[lane.Source], Owner: lane.Source + lane.Topic})
			s.Save(author)
			if rapid.Bool().Draw(t, "withdrawn") {
				s.Withdraw(author)
			}
			s.loopBack(t)
		}

		asked := lanes.Draw(t, "asked")
		var namesakes []string
		inbound := map[string]string{}
		for lane, newest := range s.Lanes() {
			if lane.Target() == asked.Target() && lane.Source != asked.Source && newest.Source == "east" {
				namesakes = append(namesakes, newest.Owner)
			}
			if lane.Topic == asked.Topic && lane.TargetTopic == asked.Topic {
				inbound[lane.Source] = newest.Source
			}
		}
		slices.Sort(namesakes)

		var got []string
		for _, namesake := range s.Namesakes(asked, "east") {
			got = append(got, namesake.Owner)
		}
		slices.Sort(got)

		if !slices.Equal(got, namesakes) {
			t.Errorf("the namesakes are %q, want %q", got, namesakes)
		}
		if got := s.Inbound(asked.Topic); !maps.Equal(got, inbound) {
			t.Errorf("inbound are %v, want %v", got, inbound)
		}
	})
}

// What is asked for each lane would otherwise cost the square of their number.
func TestQuestionsAboutALaneCopyNoOtherLanes(t *testing.T) {
	const others, rounds = 5000, 100
	s := newTestStore()
	s.Save(claim.NewAuthor(testLane, claim.Claim{Started: true}))
	for i := range others {
		topic := "wide-" + strconv.Itoa(i/100)
		lane := claim.Lane{Source: testLane.Source, Topic: topic, Partition: int32(i % 100), TargetTopic: topic}
		s.Save(claim.NewAuthor(lane, claim.Claim{Started: true}))
	}
	s.loopBack(t)

	for name, ask := range map[string]func(){
		"Namesakes": func() { s.Namesakes(testLane, "east") },
		"Inbound":   func() { s.Inbound("wide-0") },
		"Newest":    func() { s.Newest(testLane) },
		"Current":   func() { s.Current(testLane) },
		"History":   func() { s.History(testLane) },
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for range rounds {
			ask()
		}
		runtime.ReadMemStats(&after)
		if bytes := (after.TotalAlloc - before.TotalAlloc) / rounds; bytes > others {
			t.Errorf("%s allocates %d bytes beside %d lanes", name, bytes, others)
		}
	}
}
