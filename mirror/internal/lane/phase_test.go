package lane

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"testing"
)

func TestTheDiagramShowsEveryTransitionAndNoOther(t *testing.T) {
	page, err := os.ReadFile("../../../docs/design.md")
	if err != nil {
		t.Fatal(err)
	}
	drawn := regexp.MustCompile(`\w+ --> \w+: .+`).FindAllString(string(page), -1)

	var table []string
	for from, events := range transitions {
		for event, to := range events {
			table = append(table, fmt.Sprintf("%s --> %s: %s", from, to, event))
		}
	}

	for _, arrow := range table {
		if !slices.Contains(drawn, arrow) {
			t.Errorf("docs/design.md lacks %q", arrow)
		}
	}
	for _, arrow := range drawn {
		if !slices.Contains(table, arrow) {
			t.Errorf("docs/design.md draws %q, which is not in the table", arrow)
		}
	}
}

func TestEveryPhaseHasAStepAndCanBeLeft(t *testing.T) {
	for _, events := range transitions {
		for _, phase := range events {
			if phase == Removed {
				continue
			}
			if len(transitions[phase]) == 0 {
				t.Errorf("a lane that is %s stays so for ever", phase)
			}

			// A delivering lane is with a sink, which hands it back before anything else is done.
			if phase == Delivering {
				continue
			}
			if steps[phase] == nil {
				t.Errorf("%s has no step", phase)
			}
			if transitions[phase][removal] != Removed {
				t.Errorf("a lane that is %s cannot be removed", phase)
			}
		}
	}
}

func TestALaneDeliversOnlyFromPositioning(t *testing.T) {
	for from, events := range transitions {
		for event, to := range events {
			if to == Delivering && from != Positioning {
				t.Errorf("%q lets a lane that is %s deliver", event, from)
			}
			if to.HasClaim() && !from.HasClaim() && event != claimed {
				t.Errorf("%q gives a lane that is %s a claim that it has not made", event, from)
			}
		}
	}
}
