package preflight

// What a configuration asks for without effect. A daemon's status warns of the same.

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"mirrord/config"
	"mirrord/internal/kafka"
	"mirrord/internal/status"
)

var plainName = regexp.MustCompile(`^[\w.-]+$`)

// UnlistedNames gives the topics that a whitelist spells out and the source does not list.
func UnlistedNames(m *config.Mirror, source *kafka.Metadata) []string {
	return slices.DeleteFunc(literalNames(m.Topics.Whitelist.String()), func(name string) bool { return source.Topics[name] != nil })
}

// literalNames gives a pattern's alternatives that are plain topic names.
func literalNames(pattern string) []string {
	if strings.ContainsAny(pattern, "()[]") {
		return nil // a bar may then lie inside a group
	}

	alternatives := strings.Split(strings.ReplaceAll(pattern, `\.`, "."), "|")
	return slices.DeleteFunc(alternatives, func(name string) bool { return !plainName.MatchString(name) })
}

// StartsOnce reports a `start` that is only for a mirror's first start. One that names MirrorMaker's
// offsets applies to any partition that is matched later.
func StartsOnce(m *config.Mirror) bool {
	return m.Start.Latest || !m.Start.Time.IsZero() || m.Start.Group != "" && m.Start.Group != m.CommitGroup
}

// SpentStart warns of such a `start`, after that first start.
func SpentStart(source, target string) status.Finding {
	text := "`start` has no effect any more, since " + source + " has been mirrored to it before"
	return status.Finding{Warning: true, Kind: "start", Subject: target, Text: text}
}

// UnusedClasses warns of the classes that are not among those of the mirrored topics.
func UnusedClasses(cfg *config.Config, used map[string]bool) []status.Finding {
	var all []status.Finding
	for _, class := range cfg.Classes {
		if !used[class.Name] {
			const text = "no mirrored topic is in it; its pattern matches none, or an earlier class takes them all"
			all = append(all, status.Finding{Warning: true, Kind: status.KindSelection, Subject: "class " + class.Name, Text: text})
		}
	}
	return all
}

// IgnoredKeys sums up the keys of properties files that have no effect. `check` lists each.
func IgnoredKeys(cfg *config.Config) []status.Finding {
	ignored := slices.DeleteFunc(slices.Clone(cfg.Keys), func(k config.Key) bool { return k.Ignored == "" })
	if len(ignored) == 0 {
		return nil
	}

	text := fmt.Sprintf("%d keys have no effect, such as %.200q; `mirrord check` gives each with the reason", len(ignored), ignored[0].Name)
	return []status.Finding{{Warning: true, Kind: status.KindConfig, Subject: ignored[0].Place, Text: text}}
}
