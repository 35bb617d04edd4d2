package e2e

// The parts of the interface that a running daemon shows: routes, metrics and JSON.

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"mirrord/e2e/internal/compat"
	"mirrord/internal/metrics"
)

// showcase is a daemon with so much switched on that every metric has a series
// and every command has something to report.
type showcase struct {
	*scene
	daemon *running
	orders *topic
	file   string // the configuration
}

const showcaseConfig = `
clusters:
  east: {brokers: ['%s']}
  west: {brokers: ['%s']}
  secured: {brokers: ['%s'], tls: {ca: '%s'}}
mirrors:
  - {source: east, targets: [west], whitelist: 'orders,shared', groups: billing, refresh_interval: 300ms}
  - {source: secured, targets: [west], whitelist: nothing}
spool: {dir: '%s'}
http: {listen: '127.0.0.1:0', profiling: true}
fleet: blue
`

// newShowcase always uses embedded brokers, since no name depends on the broker.
func newShowcase(t *testing.T) *showcase {
	t.Helper()
	t.Parallel()
	s := &showcase{scene: sceneOn(t, embedded(t, 1), embedded(t, 1))}
	s.orders = s.east.newTopic("orders", 1, "cleanup.policy=compact")
	s.orders.fill(10)
	s.east.commit("billing", s.orders.name, 0, 5)

	// Another writer on the target is an incident.
	s.east.newTopic("shared", 1)
	s.west.newTopic("shared", 1).fill(1)

	secured, authority := s.securedCluster()
	s.file = s.write("showcase.yaml", fmt.Sprintf(showcaseConfig, s.east.addrs[0], s.west.addrs[0], secured, authority, s.spoolDir()))
	s.daemon = s.startWith("run", "--config", s.file)
	s.daemon.awaitDelivery(s.orders)
	s.west.awaitCommit("billing", s.orders.name, 5)
	return s
}

// securedCluster starts a broker with Go's test certificate, and gives its address and that certificate's file.
func (s *showcase) securedCluster() (addr, authority string) {
	server := httptest.NewTLSServer(nil)
	server.Close()

	fake, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.TLS(&tls.Config{Certificates: server.TLS.Certificates}))
	check(s.t, err)
	s.t.Cleanup(fake.Close)

	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return fake.ListenAddrs()[0], s.write("ca.pem", string(certificate))
}

func TestCompatRoutes(t *testing.T) {
	s := newShowcase(t)
	await(t, func() error {
		code, _ := s.daemon.get("/readyz")
		return wantEqual("readiness", code, http.StatusOK)
	})

	var pages []compat.Route
	for _, path := range []string{
		"/", "/page/", "/healthz", "/readyz", "/metrics", "/metrics?partitions=true",
		"/api/status", "/api/status?topic=orders", "/api/overview",
		"/debug/pprof/", "/debug/pprof/heap", "/debug/pprof/profile?seconds=1", "/debug/pprof/trace?seconds=0.01",
	} {
		pages = append(pages, compat.Route{Method: http.MethodGet, Path: path})
	}
	served, err := compat.Routes(t.Context(), http.DefaultClient, s.daemon.url(""), pages)
	check(t, err)

	commands, err := compat.Routes(t.Context(), s.controlClient(), "http://mirrord", []compat.Route{
		{Method: http.MethodPost, Path: "/status", Body: `{}`},
		{Method: http.MethodPost, Path: "/lanes", Body: `{"action": "pause", "dry_run": true}`},
		{Method: http.MethodPost, Path: "/cleaner", Body: `{"action": "pause", "dry_run": true}`},
		{Method: http.MethodPost, Path: "/leave", Body: `false`},
	})
	check(t, err)
	holdFacts(t, "routes.txt", slices.Concat(served, commands))
}

// controlClient sends every request to the daemon's control socket.
func (s *showcase) controlClient() *http.Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(s.spoolDir(), "control.sock"))
	}
	return &http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
}

func TestCompatMetrics(t *testing.T) {
	const file = "metrics.txt"
	s := newShowcase(t)
	if *pinName != "" {
		pin(t, file, s.awaitEveryMetric().String())
		return
	}

	// Some series appear only a moment after the start.
	eachRelease(t, func(t *testing.T, dir string) {
		await(t, func() error {
			facts, err := s.scrape()
			return errors.Join(err, wantFacts(filepath.Join(dir, file), facts))
		})
	})
}

func (s *showcase) scrape() (compat.Facts, error) {
	_, body := s.daemon.get("/metrics?partitions=true")
	return compat.Metrics(body)
}

// awaitEveryMetric keeps a recording from missing a metric that has no series yet.
func (s *showcase) awaitEveryMetric() compat.Facts {
	var facts compat.Facts
	await(s.t, func() error {
		var err error
		facts, err = s.scrape()
		for _, name := range metrics.Names() {
			if !strings.Contains(facts.String(), name+":") {
				err = errors.Join(err, fmt.Errorf("%s has no series; give the showcase a reason for one", name))
			}
		}
		return err
	})
	return facts
}
