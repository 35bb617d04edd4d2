package config

import "time"

// HTTP configures the read-only endpoints.
type HTTP struct {
	Listen string // empty if they are off
	// Cert and Key switch TLS on, and Username basic authentication.
	Cert, Key Store
	Username  string
	Password  Secret
	Profiling bool
}

// Metrics says how fine the metrics are, and where they go besides /metrics.
type Metrics struct {
	Partitions               bool
	Interval                 time.Duration
	Graphite, GraphitePrefix string
	CSVDir                   string
	Log                      bool
}

// Pushes reports whether anything is sent at the interval.
func (m Metrics) Pushes() bool { return m.Log || m.Graphite != "" || m.CSVDir != "" }
