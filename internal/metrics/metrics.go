// Package metrics turns the daemon's status into Prometheus metrics, at each scrape.
package metrics

import (
	"math"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"mirrord/internal/status"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("mirrord_"+name, help, labels, nil)
}

func describeTopic(name, help string, more ...string) *prometheus.Desc {
	return describe(name, help, append([]string{"source", "target", "topic"}, more...)...)
}

var (
	lagRecords       = describeTopic("lag_records", "Source offsets that the target has not acknowledged. NaN if unknown.")
	lagSeconds       = describeTopic("lag_seconds", "Age of the oldest record that the target has not acknowledged. NaN if unknown.")
	deliveredRecords = describeTopic("delivered_records_total", "Records that the target has acknowledged.")
	deliveredBytes   = describeTopic("delivered_bytes_total", "Bytes of batches that the target has acknowledged.")
	lostRecords      = describeTopic("lost_records_total", "Source offsets that will never be delivered. Survives restarts.")
	repeatedRecords  = describeTopic("repeated_records_total", "Records that may be on the target twice. Survives restarts.")
	incidents        = describeTopic("incidents_total", "Incidents recorded in the state topic.", "kind")
	lanes            = describeTopic("lanes", "Lanes in each state.", "state")

	spoolBytes         = describe("spool_bytes", "Bytes of batches in the spool.", "source", "topic")
	recompressionSaved = describe("recompression_saved_bytes", "Bytes that recompression has saved since the start. It can fall.", "source", "topic")
	compactionSaved    = describe("compaction_saved_bytes", "Bytes that compaction has removed from the spool since the start.", "source", "topic")
	uncleanable        = describe("uncleanable_partitions", "Partitions that the cleaner fails on.", "source", "topic")
	droppedTombstones  = describe("dropped_tombstones_total", "Tombstones that retention removed before every target had them.", "source", "topic")
	lastDrill          = describe("rehearsal_last_success_timestamp_seconds", "When a drill last passed. NaN if none is known.", "source", "target")
	groupSync          = describe("group_sync_last_success_timestamp_seconds", "When groups were last synced. NaN if they have not been since the start.", "source", "target")
	spoolUsedBytes     = describe("spool_used_bytes", "Bytes that count against spool.max_bytes.")
	spoolMaxBytes      = describe("spool_max_bytes", "The value of spool.max_bytes.")
)

// NewRegistry gives the daemon's metrics, with those of the process and of Go.
func NewRegistry(report func() status.Report) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector(report), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

type collector func() status.Report

// Describe sends nothing, which spares each scrape the registry's cross-checks.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	report := c()
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	counter := func(desc *prometheus.Desc, value int64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), labels...)
	}
	for key, t := range sumByTopic(report.Lanes) {
		labels := key[:]
		gauge(lagRecords, t.lagRecords, labels...)
		gauge(lagSeconds, t.lagSeconds, labels...)
		counter(deliveredRecords, t.records, labels...)
		counter(deliveredBytes, t.bytes, labels...)
		counter(lostRecords, t.lost, labels...)
		counter(repeatedRecords, t.repeated, labels...)
		for kind, n := range t.incidents {
			counter(incidents, n, append(labels, kind)...)
		}
		for _, state := range status.States() {
			gauge(lanes, float64(t.states[state]), append(labels, string(state))...)
		}
	}
	for _, topic := range report.Spool.Topics {
		gauge(spoolBytes, float64(topic.Bytes), topic.Source, topic.Topic)
		gauge(recompressionSaved, float64(topic.RecompressionSaved), topic.Source, topic.Topic)
		counter(droppedTombstones, topic.DroppedTombstones, topic.Source, topic.Topic)
	}
	saved, failing := map[[2]string]float64{}, map[[2]string]float64{}
	for _, c := range report.Cleaner {
		key := [2]string{c.Source, c.Topic}
		if saved[key] += float64(c.SavedBytes); c.Error != "" {
			failing[key]++
		}
	}
	for key := range saved {
		gauge(compactionSaved, saved[key], key[:]...)
		gauge(uncleanable, failing[key], key[:]...)
	}
	for _, sync := range report.GroupSyncs {
		gauge(groupSync, seconds(sync.LastSuccess), sync.Source, sync.Target)
	}
	for _, drill := range report.Drills {
		gauge(lastDrill, seconds(drill.LastSuccess), drill.Source, drill.Target)
	}
	gauge(spoolUsedBytes, float64(report.Spool.Bytes))
	gauge(spoolMaxBytes, float64(report.Spool.MaxBytes))
}

// topic is the sum of a topic's lanes to one target.
type topic struct {
	lagRecords, lagSeconds         float64
	records, bytes, lost, repeated int64
	incidents                      map[string]int64
	states                         map[status.State]int
}

func sumByTopic(all []status.Lane) map[[3]string]*topic {
	topics := map[[3]string]*topic{}
	for _, l := range all {
		key := [3]string{l.Source, l.Target, l.Topic}
		t := topics[key]
		if t == nil {
			t = &topic{incidents: map[string]int64{}, states: map[status.State]int{}}
			topics[key] = t
		}
		t.lagRecords += orNaN(l.LagRecords)
		t.lagSeconds = oldest(t.lagSeconds, orNaN(l.LagSeconds))
		t.records, t.bytes = t.records+l.DeliveredRecords, t.bytes+l.DeliveredBytes
		t.lost, t.repeated = t.lost+l.LostRecords, t.repeated+l.RepeatedRecords
		t.states[l.State]++
		for kind, n := range l.Incidents {
			t.incidents[kind] += n
		}
	}
	return topics
}

// oldest lets a record that is known to wait outweigh an unknown lane, so that an
// alert keeps firing, and an unknown lane outweigh one that is up to date.
func oldest(a, b float64) float64 {
	if a > 0 && math.IsNaN(b) {
		return a
	} else if b > 0 && math.IsNaN(a) {
		return b
	}
	return max(a, b)
}

func orNaN[T int64 | float64](known *T) float64 {
	if known == nil {
		return math.NaN()
	}
	return float64(*known)
}

func seconds(t *time.Time) float64 {
	if t == nil {
		return math.NaN()
	}
	return float64(t.UnixMilli()) / 1000
}
