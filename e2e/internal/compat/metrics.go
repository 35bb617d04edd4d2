package compat

import (
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Metrics describes mirrord's own metrics in a scrape, each with its type and labels.
// A new label counts as a change, since it splits the series that queries expect.
func Metrics(scrape string) (Facts, error) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(scrape))
	if err != nil {
		return nil, err
	}

	var facts Facts
	for name, family := range families {
		if !strings.HasPrefix(name, "mirrord_") {
			continue
		}

		for _, series := range family.GetMetric() {
			var labels []string
			for _, label := range series.GetLabel() {
				labels = append(labels, label.GetName())
			}
			slices.Sort(labels)
			facts.Add(name, fmt.Sprint(strings.ToLower(family.GetType().String()), " ", labels))
		}
	}
	return facts, nil
}
