package status

import "time"

// Figures are one lane's, or the sum of several. A nil one is unknown.
type Figures struct {
	LagRecords *int64   `json:"lag_records"`
	LagSeconds *float64 `json:"lag_seconds"`
	// The part of the lag that is not in the spool yet, and the part that is.
	IngestLagRecords *int64   `json:"ingest_lag_records"`
	IngestLagSeconds *float64 `json:"ingest_lag_seconds"`
	DrainLagRecords  *int64   `json:"drain_lag_records"`
	DrainLagSeconds  *float64 `json:"drain_lag_seconds"`

	DeliveredRecords int64   `json:"delivered_records"` // since the daemon started
	DeliveredBytes   int64   `json:"delivered_bytes"`
	RecordsPerSecond float64 `json:"records_per_second"`
	BytesPerSecond   float64 `json:"bytes_per_second"`
	LostRecords      int64   `json:"lost_records"` // since the lane was first claimed
	RepeatedRecords  int64   `json:"repeated_records"`

	// These are also nil for never: while the lag is not shrinking, and if nothing
	// removes records from the source.
	CatchUpSeconds   *float64 `json:"catch_up_seconds"`
	RetentionSeconds *float64 `json:"retention_headroom_seconds"`
}

// NoFigures is the sum of no lanes.
func NoFigures() Figures {
	return Figures{
		LagRecords: new(int64(0)), LagSeconds: new(0.0), IngestLagRecords: new(int64(0)), IngestLagSeconds: new(0.0),
		DrainLagRecords: new(int64(0)), DrainLagSeconds: new(0.0), CatchUpSeconds: new(0.0),
	}
}

// Add takes other figures into a sum that began as NoFigures.
func (f *Figures) Add(o Figures) {
	f.LagRecords, f.IngestLagRecords, f.DrainLagRecords = sum(f.LagRecords, o.LagRecords), sum(f.IngestLagRecords, o.IngestLagRecords), sum(f.DrainLagRecords, o.DrainLagRecords)
	f.LagSeconds, f.IngestLagSeconds, f.DrainLagSeconds = oldest(f.LagSeconds, o.LagSeconds), oldest(f.IngestLagSeconds, o.IngestLagSeconds), oldest(f.DrainLagSeconds, o.DrainLagSeconds)
	f.DeliveredRecords, f.DeliveredBytes = f.DeliveredRecords+o.DeliveredRecords, f.DeliveredBytes+o.DeliveredBytes
	f.RecordsPerSecond, f.BytesPerSecond = f.RecordsPerSecond+o.RecordsPerSecond, f.BytesPerSecond+o.BytesPerSecond
	f.LostRecords, f.RepeatedRecords = f.LostRecords+o.LostRecords, f.RepeatedRecords+o.RepeatedRecords
	if o.CatchUpSeconds == nil || f.CatchUpSeconds != nil && *o.CatchUpSeconds > *f.CatchUpSeconds {
		f.CatchUpSeconds = o.CatchUpSeconds
	}
	if f.RetentionSeconds == nil || o.RetentionSeconds != nil && *o.RetentionSeconds < *f.RetentionSeconds {
		f.RetentionSeconds = o.RetentionSeconds
	}
}

// sum changes total, which must be its caller's own.
func sum(total, part *int64) *int64 {
	if total == nil || part == nil {
		return nil
	}
	*total += *part
	return total
}

// oldest lets a record that is known to have waited for over 30 s outweigh an unknown
// lane, so that an alert keeps firing. An unknown lane outweighs any shorter wait.
func oldest(a, b *float64) *float64 {
	rank := func(seconds *float64) float64 {
		if seconds == nil {
			return 30
		}
		return *seconds
	}
	if rank(b) > rank(a) {
		return b
	}
	return a
}

// Loss is a recorded incident that lost or repeated records, among the source offsets [From, To).
type Loss struct {
	Kind     string    `json:"kind"`
	Time     time.Time `json:"time"`
	From     int64     `json:"from"`
	To       int64     `json:"to"`
	Lost     int64     `json:"lost"`
	Repeated int64     `json:"repeated"`
	// Acknowledged says that an operator has taken it out of the headline.
	Acknowledged bool `json:"acknowledged,omitempty"`
}

// NewestLoss gives the time of the latest, or zero.
func NewestLoss(losses []Loss) (newest time.Time) {
	for _, loss := range losses {
		if loss.Time.After(newest) {
			newest = loss.Time
		}
	}
	return newest
}

// History is one link's recent past.
type History struct {
	Source string  `json:"source"`
	Target string  `json:"target"`
	Points []Point `json:"points"`
}

// Point is a link's totals at a time in Unix milliseconds.
type Point struct {
	Time             int64    `json:"time"`
	LagRecords       *int64   `json:"lag_records"`
	LagSeconds       *float64 `json:"lag_seconds"`
	RecordsPerSecond float64  `json:"records_per_second"`
	// Outage says that a cluster was down, or that no daemon ran, until the next point.
	Outage bool `json:"outage,omitempty"`
}

// Daemon is the process that reports.
type Daemon struct {
	Version    string    `json:"version"`
	ConfigHash string    `json:"config_hash"`
	Started    time.Time `json:"started"`
	// ReloadError is why the last reload left the old configuration running.
	ReloadError string `json:"reload_error,omitempty"`
}
