package policy

import (
	"reflect"
	"testing"
	"time"

	"mirrord/compaction"
	"mirrord/config"
	"mirrord/filter"
	"mirrord/spool/batch"
)

func everything(t *testing.T) *filter.Pattern {
	t.Helper()
	pattern, err := filter.Compile(".*")
	if err != nil {
		t.Fatal(err)
	}
	return pattern
}

func TestCompactionGoesByTheClassThenTheSourceThenKafkasDefaults(t *testing.T) {
	defaults := &compaction.Policy{MinDirtyRatio: 0.5, DeleteRetention: 24 * time.Hour}
	tuned := map[string]string{
		"cleanup.policy":            "compact,delete",
		"min.cleanable.dirty.ratio": "0.1",
		"delete.retention.ms":       "1000",
		"max.compaction.lag.ms":     "9223372036854775807",
	}
	tests := []struct {
		name    string
		class   config.Class
		configs map[string]string
		want    *compaction.Policy
	}{
		{name: "not compacted", configs: map[string]string{"cleanup.policy": "delete"}},
		{name: "switched on by the class", class: config.Class{Compact: new(true)}, want: defaults},
		{name: "switched off by the class", class: config.Class{Compact: new(false)}, configs: tuned},
		{name: "the source's configs", configs: tuned, want: &compaction.Policy{MinDirtyRatio: 0.1, DeleteRetention: time.Second}},
		{
			name: "the class's values", class: config.Class{MinCleanableDirtyRatio: new(0.9), DeleteRetention: new(time.Minute)},
			configs: tuned, want: &compaction.Policy{MinDirtyRatio: 0.9, DeleteRetention: time.Minute},
		},
	}
	for _, test := range tests {
		test.class.Topics = everything(t)
		cfg := &config.Config{Classes: []config.Class{test.class}}
		if got := For(cfg, "east", "orders", test.configs).Compaction; !reflect.DeepEqual(got, test.want) {
			t.Errorf("%s: %+v, want %+v", test.name, got, test.want)
		}
	}
}

func TestTheSpoolIsRecompressedOnlyIfAllMirrorsAgree(t *testing.T) {
	zstd := &batch.Compression{Codec: batch.Zstd}
	tests := []struct {
		name           string
		class          string
		mirrors        []string
		spool, convert *batch.Compression // convert is the first mirror's
	}{
		{name: "nobody asks", mirrors: []string{"", ""}},
		{name: "they agree", mirrors: []string{"zstd", "zstd"}, spool: zstd},
		{name: "they disagree", mirrors: []string{"zstd", "lz4"}, convert: zstd},
		{name: "the class overrules them", class: "zstd", mirrors: []string{"gzip", "lz4"}, spool: zstd},
	}
	for _, test := range tests {
		cfg := &config.Config{Classes: []config.Class{{Topics: everything(t), Compression: config.Compression{Codec: test.class}}}}
		for _, codec := range test.mirrors {
			cfg.Mirrors = append(cfg.Mirrors, config.Mirror{
				Source:      "east",
				Topics:      filter.Topics{Whitelist: everything(t)},
				Compression: config.Compression{Codec: codec},
			})
		}

		p := For(cfg, "east", "orders", nil)
		convert := p.Convert(&cfg.Mirrors[0])
		if !reflect.DeepEqual(p.Recompress, test.spool) || !reflect.DeepEqual(convert, test.convert) {
			t.Errorf("%s: the spool gets %v and the lane %v, want %v and %v", test.name, p.Recompress, convert, test.spool, test.convert)
		}
	}
}

func TestSourceRetention(t *testing.T) {
	for _, test := range []struct {
		cleanup, millis string
		want            time.Duration
	}{
		{cleanup: "delete", millis: "60000", want: time.Minute},
		{cleanup: "delete", millis: "-1"},
		{cleanup: "delete", millis: "9223372036854775807"},
		{cleanup: "compact", millis: "60000"},
	} {
		if got := sourceRetention(map[string]string{"cleanup.policy": test.cleanup, "retention.ms": test.millis}); got != test.want {
			t.Errorf("%+v: %s", test, got)
		}
	}
}

func TestLevelsAboveCountsDistinctPrioritiesAndTheDefault(t *testing.T) {
	classes := []config.Class{{Priority: 5}, {Priority: 5}, {Priority: 9}, {Priority: -1}}
	for priority, want := range map[int]int{9: 0, 5: 1, 0: 2, -1: 3} {
		if got := levelsAbove(classes, priority); got != want {
			t.Errorf("priority %d has %d levels above it, want %d", priority, got, want)
		}
	}
}
