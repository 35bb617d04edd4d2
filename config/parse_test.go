package config

import (
	"testing"
	"time"
)

func TestSizes(t *testing.T) {
	const refused = -1
	for text, want := range map[string]int64{
		"4096":   4096,
		"4k":     4000,
		"4 KiB":  4096,
		"1.5gb":  1_500_000_000,
		"2Ti":    2 << 40,
		"1023":   refused,
		"2048TB": refused,
		"1,5GB":  refused,
		"4iB":    refused,
	} {
		got, err := parseSize(text, kib, maxSize)
		if err != nil {
			got = refused
		}
		if got != want {
			t.Errorf("%q: got %d, %v", text, got, err)
		}
	}
}

func TestDurations(t *testing.T) {
	const refused = -1
	for text, want := range map[string]time.Duration{
		"500ms":  500 * time.Millisecond,
		"1h 30M": 90 * time.Minute,
		"7d":     7 * 24 * time.Hour,
		"99999d": 99999 * 24 * time.Hour,
		"1.5d":   refused,
		"5":      refused,
		"99ms":   refused,
	} {
		got, err := parseDuration(text, minInterval)
		if err != nil {
			got = refused
		}
		if got != want {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}
