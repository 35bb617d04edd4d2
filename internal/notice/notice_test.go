package notice

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAConditionIsLoggedWhenItBeginsChangesAndEnds(t *testing.T) {
	steps := []struct {
		name     string
		after    time.Duration
		err      error
		stopping bool
		want     string // empty if nothing is logged
	}{
		{name: "healthy from the start"},
		{name: "it begins", err: errors.New("port 1 refused"), want: "level=WARN msg=failing"},
		{name: "another cause too soon", after: time.Second, err: errors.New("timeout")},
		{name: "only digits differ", after: time.Hour, err: errors.New("port 22 refused")},
		{name: "another cause later", err: errors.New("timeout"), want: "cause=timeout"},
		{name: "it ends", want: "level=INFO msg=recovered"},
		{name: "it stays ended"},
		{name: "an error while stopping", err: context.Canceled, stopping: true},
		{name: "it begins again", err: errors.New("timeout"), want: "msg=failing"},
	}
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		notices := NewLogger(slog.New(slog.NewTextHandler(&out, nil)))
		for _, step := range steps {
			time.Sleep(step.after)
			ctx, cancel := context.WithCancel(t.Context())
			if step.stopping {
				cancel()
			}

			out.Reset()
			notices.Track(ctx, "key", step.err, "failing", "recovered")
			cancel()

			if got := out.String(); !strings.Contains(got, step.want) || step.want == "" && got != "" {
				t.Errorf("%s: logged %q, want %q", step.name, got, step.want)
			}
		}
	})
}
