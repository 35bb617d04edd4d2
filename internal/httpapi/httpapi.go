// Package httpapi serves the daemon's read-only HTTP endpoints.
package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"mirrord/internal/metrics"
	"mirrord/internal/status"
)

// Daemon is what the endpoints report on.
type Daemon interface {
	Status() status.Report
	Checks() []status.Check
}

// Handler serves /metrics, /healthz, /readyz and /api/status.
func Handler(d Daemon) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics.NewRegistry(d.Status), promhttp.HandlerOpts{MaxRequestsInFlight: 8}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) { ready(w, d.Checks()) })
	mux.HandleFunc("GET /api/status", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(d.Status())
	})
	return mux
}

func ready(w http.ResponseWriter, checks []status.Check) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if slices.ContainsFunc(checks, func(c status.Check) bool { return !c.OK }) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	for _, check := range checks {
		if check.OK {
			fmt.Fprintf(w, "ok      %s\n", check.Name)
		} else {
			fmt.Fprintf(w, "failed  %s: %q\n", check.Name, check.Reason)
		}
	}
}

// Serve answers on listener until ctx ends.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler: handler, BaseContext: func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 16 << 10,
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
