package httpapi

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"mirrord/config"
	"mirrord/internal/metrics"
	"mirrord/internal/status"
)

// ailing is a daemon that is not ready, and whose reports wait for release.
type ailing struct {
	http      config.HTTP
	reporting atomic.Int64
	release   chan struct{}
}

const reason = "broker east-1 refuses us"

func (*ailing) Timings() *metrics.Timings { return nil }
func (*ailing) Checks() []status.Check    { return []status.Check{{Name: "source east", Reason: reason}} }
func (d *ailing) Config() *config.Config  { return &config.Config{HTTP: d.http} }

func (d *ailing) Status() status.Report {
	d.reporting.Add(1)
	<-d.release
	return status.Report{}
}

func get(t *testing.T, h http.Handler, path, password string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil), httptest.NewRecorder()
	if password != "" {
		request.SetBasicAuth("sre", password)
	}
	h.ServeHTTP(response, request)
	return response
}

func TestReadinessGivesItsReasonsOnlyWithThePassword(t *testing.T) {
	h := Handler(&ailing{http: config.HTTP{Username: "sre", Password: "right"}})
	for password, told := range map[string]bool{"": false, "wrong": false, "right": true} {
		r := get(t, h, "/readyz", password)
		if body := r.Body.String(); r.Code != http.StatusServiceUnavailable || !strings.Contains(body, "source east") || strings.Contains(body, reason) != told {
			t.Errorf("with password %q: %d %q", password, r.Code, body)
		}
	}
}

func TestAFloodOfReportsIsBoundedAndHoldsUpNoProbe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &ailing{release: make(chan struct{})}
		h, routes := Handler(d), []string{"/api/status", "/api/overview", "/metrics", "/metrics?partitions=true"}
		var wg sync.WaitGroup
		for i := range 10 * maxReports {
			wg.Go(func() {
				if path := routes[i%len(routes)]; get(t, h, path, "").Code != http.StatusOK {
					t.Errorf("%s failed", path)
				}
			})
		}
		synctest.Wait()
		if n, health := d.reporting.Load(), get(t, h, "/healthz", "").Code; n != maxReports || health != http.StatusOK {
			t.Errorf("%d reports are under way, and /healthz gives %d", n, health)
		}
		close(d.release)
		wg.Wait()
	})
}
