package preflight

import (
	"slices"
	"testing"
)

func TestWhichLimitsOfATargetAreReported(t *testing.T) {
	type configs = map[string]string
	week := configs{"cleanup.policy": "delete", "retention.ms": "604800000"}
	tests := []struct {
		name           string
		source, target configs
		want           []string
	}{
		{name: "the same limits", source: week, target: week},
		{name: "no limit on the target", source: week, target: configs{"cleanup.policy": "delete", "retention.ms": "-1"}},
		{name: "a shorter retention", source: week, target: configs{"cleanup.policy": "delete", "retention.ms": "1"}, want: []string{"warning retention"}},
		{name: "a retention that is not in force", source: week, target: configs{"cleanup.policy": "compact", "retention.ms": "1"}},
		{name: "a compacted source keeps records forever", source: configs{"cleanup.policy": "compact", "retention.ms": "1"}, target: week, want: []string{"warning retention"}},
		{name: "smaller records", source: configs{"max.message.bytes": "2000"}, target: configs{"max.message.bytes": "1000"}, want: []string{"warning size"}},
		{name: "larger records", source: configs{"max.message.bytes": "1000"}, target: configs{"max.message.bytes": "2000"}},
		{name: "append time", target: configs{"message.timestamp.type": "LogAppendTime"}, want: []string{"error timestamp"}},
		{name: "old timestamps", source: week, target: configs{"message.timestamp.before.max.ms": "1"}, want: []string{"warning timestamp"}},
		{name: "a limit that the source's release lacks", target: configs{"message.timestamp.after.max.ms": "1"}},
	}
	for _, test := range tests {
		mc := &mirrorCheck{check: &check{}, targetName: "west"}
		mc.compareLimits("orders", test.source, test.target)

		var got []string
		for _, f := range mc.Findings {
			severity := "error "
			if f.Warning {
				severity = "warning "
			}
			got = append(got, severity+f.Kind)
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: %+v, want %v", test.name, mc.Findings, test.want)
		}
	}
}

func TestWhichTopicsAWhitelistSpellsOut(t *testing.T) {
	for pattern, want := range map[string][]string{
		`orders|prod\.users`: {"orders", "prod.users"},
		`orders|logs-.*`:     {"orders"},
		`a(b|c|d)`:           nil,
	} {
		if got := literalNames(pattern); !slices.Equal(got, want) {
			t.Errorf("%s: %v, want %v", pattern, got, want)
		}
	}
}
