package metrics

// The same figures, for Graphite, CSV files and the log.

import (
	"context"
	"encoding/csv"
	"errors"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"mirrord/config"
	"mirrord/internal/notice"
	"mirrord/internal/pause"
)

// csvDays is how many daily files are kept.
const csvDays = 14

// Push reports at an interval until ctx ends. A reporter that fails stops no other.
func Push(ctx context.Context, source Source, cfg config.Metrics, log *slog.Logger) {
	registry, notices := NewRegistry(source, cfg.Partitions), notice.NewLogger(log)
	for cfg.Pushes() && pause.For(ctx, cfg.Interval) {
		families, err := registry.Gather()
		samples, failure := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, families...)
		notices.Track(ctx, "gather", errors.Join(err, failure), "cannot gather every metric", "every metric is gathered again")
		own := slices.DeleteFunc(slices.Clone(samples), func(s *model.Sample) bool {
			return !strings.HasPrefix(string(s.Metric[model.MetricNameLabel]), "mirrord_")
		})
		if cfg.Log {
			logSamples(ctx, log, own)
		}
		if cfg.CSVDir != "" {
			notices.Track(ctx, "csv", writeCSV(cfg.CSVDir, time.Now().UTC(), own), "cannot write metrics to CSV", "metrics are written to CSV again")
		}
		if cfg.Graphite != "" {
			notices.Track(ctx, "graphite", pushGraphite(ctx, cfg, samples), "cannot push metrics to Graphite", "metrics reach Graphite again")
		}
	}
}

// labelsOf spells a sample's labels, other than the given ones.
func labelsOf(s *model.Sample, except ...model.LabelName) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(s.Metric)) {
		if name != model.MetricNameLabel && !slices.Contains(except, name) {
			pairs = append(pairs, string(name)+"="+string(s.Metric[name]))
		}
	}
	return strings.Join(pairs, " ")
}

// logSamples writes a line for each set of labels, without buckets and empty states.
func logSamples(ctx context.Context, log *slog.Logger, samples model.Vector) {
	lines := map[string][]slog.Attr{}
	for _, s := range samples {
		name := strings.TrimPrefix(string(s.Metric[model.MetricNameLabel]), "mirrord_")
		if state := s.Metric["state"]; state != "" {
			name += "_" + string(state)
		}
		if s.Metric[model.BucketLabel] == "" && (s.Metric["state"] == "" || s.Value != 0) {
			lines[labelsOf(s, "state")] = append(lines[labelsOf(s, "state")], slog.String(name, s.Value.String()))
		}
	}
	for _, labels := range slices.Sorted(maps.Keys(lines)) {
		log.LogAttrs(ctx, slog.LevelInfo, "metrics", append([]slog.Attr{slog.String("of", labels)}, lines[labels]...)...)
	}
}

func writeCSV(dir string, now time.Time, samples model.Vector) error {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	name := func(t time.Time) string { return filepath.Join(dir, "mirrord-"+t.Format(time.DateOnly)+".csv") }
	file, err := os.OpenFile(name(now), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o640)
	if err != nil {
		return err
	}
	var rows [][]string
	if info, err := file.Stat(); err == nil && info.Size() == 0 {
		rows = append(rows, []string{"time", "metric", "source", "target", "topic", "labels", "value"})
	}
	for _, s := range samples {
		rows = append(rows, []string{
			now.Format(time.RFC3339), string(s.Metric[model.MetricNameLabel]), string(s.Metric["source"]), string(s.Metric["target"]),
			string(s.Metric["topic"]), labelsOf(s, "source", "target", "topic"), s.Value.String(),
		})
	}
	err = errors.Join(csv.NewWriter(file).WriteAll(rows), file.Close())
	entries, _ := os.ReadDir(dir) // it has just been written to
	for _, entry := range entries {
		if day, notOurs := time.Parse("mirrord-2006-01-02.csv", entry.Name()); notOurs == nil && now.Sub(day) > csvDays*24*time.Hour {
			err = errors.Join(err, os.Remove(name(day)))
		}
	}
	return err
}
