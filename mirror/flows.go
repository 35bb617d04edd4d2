package mirror

import (
	"slices"

	"mirrord/config"
)

// flow is all the mirrors from one source to one target.
type flow struct {
	source, target string
	mirrors        []*config.Mirror
}

type flows []*flow

func flowsOf(cfg *config.Config) (all flows) {
	for i := range cfg.Mirrors {
		m := &cfg.Mirrors[i]
		for _, target := range m.Targets {
			at := slices.IndexFunc(all, func(f *flow) bool { return f.source == m.Source && f.target == target })
			if at < 0 {
				at, all = len(all), append(all, &flow{source: m.Source, target: target})
			}
			all[at].mirrors = append(all[at].mirrors, m)
		}
	}
	return all
}

func (all flows) sources() (names []string) {
	for _, f := range all {
		if !slices.Contains(names, f.source) {
			names = append(names, f.source)
		}
	}
	return names
}

func (all flows) from(source string) flows {
	return slices.DeleteFunc(slices.Clone(all), func(f *flow) bool { return f.source != source })
}
