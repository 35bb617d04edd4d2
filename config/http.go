package config

import (
	"fmt"
	"strings"
	"time"
)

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

func readHTTP(v value) HTTP {
	h := HTTP{
		Listen: v.key("listen").textOr("127.0.0.1:9464"), Cert: readStore(v, "", "cert"), Key: readStore(v, "", "key"),
		Username: v.key("username").textOr(""), Password: v.key("password").secret(), Profiling: v.key("profiling").boolean(false),
	}
	if strings.EqualFold(h.Listen, "off") {
		h.Listen = ""
	} else if _, ok := splitAddress(h.Listen); !ok {
		v.key("listen").fail(fmt.Sprintf("%q is not an address; write HOST:PORT, like 127.0.0.1:9464, or off", h.Listen))
	}
	if (h.Username == "") != (h.Password == "") {
		v.fail("needs both username and password, or neither")
	}
	if v.key("key").exists() && !v.key("cert").exists() {
		v.key("key").fail("needs cert beside it")
	}
	return h
}

func readMetrics(v value) Metrics {
	m := Metrics{
		Partitions: v.key("partitions").boolean(false), Interval: v.key("interval").duration(time.Minute, 100*time.Millisecond), Log: v.key("log").boolean(false),
		Graphite: v.key("graphite").textOr(""), GraphitePrefix: v.key("graphite_prefix").textOr("kafka"), CSVDir: v.key("csv_dir").textOr(""),
	}
	if _, ok := splitAddress(m.Graphite); m.Graphite != "" && !ok {
		v.key("graphite").fail(fmt.Sprintf("%q is not an address; write HOST:PORT, like graphite:2003", m.Graphite))
	}
	return m
}
