package mirror_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rcrowley/go-metrics"

	"mirrord/config"
	"mirrord/mirror"
)

func errorOf[T any](_ T, err error) error { return err }

func TestEveryEntryPointRefusesAnInvalidConfig(t *testing.T) {
	ctx := t.Context()

	for _, cfg := range []*config.Config{nil, {}} {
		var findings error
		for _, finding := range mirror.Check(ctx, cfg).Findings {
			findings = errors.Join(findings, errors.New(finding.Text))
		}

		for name, err := range map[string]error{
			"Check":          findings,
			"Open":           errorOf(mirror.Open(cfg, nil)),
			"Failover":       errorOf(mirror.Failover(ctx, cfg, mirror.FailoverOptions{})),
			"Failback":       errorOf(mirror.Failback(ctx, cfg, mirror.FailbackOptions{})),
			"Rehearse":       errorOf(mirror.Rehearse(ctx, cfg, mirror.Scope{}, true)),
			"Verify":         errorOf(mirror.Verify(ctx, cfg, mirror.VerifyOptions{})),
			"Wait":           errorOf(mirror.Wait(ctx, cfg, mirror.Scope{}, 0, nil)),
			"Translate":      errorOf(mirror.Translate(ctx, cfg, mirror.Query{})),
			"TranslateGroup": errorOf(mirror.TranslateGroup(ctx, cfg, mirror.Scope{}, "g")),
		} {
			if err == nil || !strings.HasPrefix(err.Error(), "config.Config: ") {
				t.Errorf("%s(%v): got %v", name, cfg, err)
			}
		}
	}
}

func TestFailbackWorksOnAConfigBuiltInCodeWithNoLogger(t *testing.T) {
	ctx := t.Context()
	cfg, stopClusters := twoClusters(ctx)
	defer stopClusters()

	daemon, err := mirror.Open(cfg, nil)
	check(err)
	check(errors.Join(daemon.Run(ctx, true), daemon.Close()))
	check(errorOf(mirror.Failover(ctx, cfg, mirror.FailoverOptions{})))

	result, err := mirror.Failback(ctx, cfg, mirror.FailbackOptions{})
	if err != nil || !result.Restored {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestMirroringLeavesTheProgramsMetricsAlone(t *testing.T) {
	cfg, stopClusters := twoClusters(t.Context())
	defer stopClusters()
	cfg.Metrics.Log = true // so that the daemon makes its histograms

	daemon, err := mirror.Open(cfg, nil)
	check(err)
	check(errors.Join(daemon.Run(t.Context(), true), daemon.Close()))

	if metrics.UseNilMetrics {
		t.Error("go-metrics is switched off")
	}
	if registered := metrics.DefaultRegistry.GetAll(); len(registered) > 0 {
		t.Errorf("go-metrics' default registry holds %v", registered)
	}

	families, err := prometheus.DefaultGatherer.Gather()
	check(err)
	for _, family := range families {
		if strings.HasPrefix(family.GetName(), "mirrord") {
			t.Errorf("Prometheus's default registry holds %s", family.GetName())
		}
	}
}
