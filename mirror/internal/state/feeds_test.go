package state

import (
	"maps"
	"runtime"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

func TestQuestionsAboutATopicEqualAWalkOfAllLanes(t *testing.T) {
	topics, names := rapid.SampledFrom([]string{"orders", "east.orders"}), map[string]string{"1": "east", "2": "east", "3": "west"}
	lanes := rapid.Custom(func(t *rapid.T) Lane {
		return Lane{rapid.StringMatching("[123]").Draw(t, "source"), topics.Draw(t, "topic"), rapid.Int32Range(0, 2).Draw(t, "partition"), topics.Draw(t, "target")}
	})
	rapid.Check(t, func(t *rapid.T) {
		s := newTestStore()
		for _, lane := range rapid.SliceOfN(lanes, 8, 40).Draw(t, "claimed") {
			w := s.NewWriter(lane, Claim{Source: names[lane.Source], Owner: lane.Source + lane.Topic})
			if w.Save(); rapid.Bool().Draw(t, "withdrawn") {
				w.Withdraw()
			}
			s.loopBack(t)
		}
		asked := lanes.Draw(t, "asked")
		var namesakes, got []string
		inbound := map[string]string{}
		for lane, claim := range s.Lanes() {
			if lane.Target() == asked.Target() && lane.Source != asked.Source && claim.Source == "east" {
				namesakes = append(namesakes, claim.Owner)
			}
			if lane.Topic == asked.Topic && lane.TargetTopic == asked.Topic {
				inbound[lane.Source] = claim.Source
			}
		}
		for _, claim := range s.Namesakes(asked, "east") {
			got = append(got, claim.Owner)
		}
		slices.Sort(namesakes)
		if slices.Sort(got); !slices.Equal(got, namesakes) {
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
	s.NewWriter(testLane, Claim{Started: true}).Save()
	for i := range others {
		topic := "wide-" + strconv.Itoa(i/100)
		s.NewWriter(Lane{testLane.Source, topic, int32(i % 100), topic}, Claim{Started: true}).Save()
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
