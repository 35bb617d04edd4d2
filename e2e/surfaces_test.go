package e2e

// Every fault beside every surface. Each fault has a daemon of its own, and all run at once. The
// alerts take minutes, so Prometheus joins only if asked to.

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"mirrord/e2e/internal/broker"
	"mirrord/e2e/internal/daemon"
	"mirrord/internal/history"
	"mirrord/internal/status"
)

var withAlerts = flag.Bool("alerts", false, "run the shipped alert rules on Prometheus, at their own pace")

// subject is one daemon with one fault.
type subject struct {
	fault
	*scene
	tp     *topic
	d      *running
	frozen bool
}

// violations is what the checker finds. A record that has not arrived is one.
func (s *subject) violations() (found []history.Violation) {
	if s.tp.compacted {
		if err := s.wantSameValues(s.tp); err != nil {
			found = append(found, history.Violation{Promise: history.SameRecords, Detail: err.Error()})
		}
		return found
	}

	h := history.Partition{Source: s.tp.owed(0)}
	if s.west.hasTopic(s.tp.name) {
		h.Target = s.west.read(s.tp.name, 0)
	}
	return h.Check()
}

// troubled matches the series by which a dashboard would show that something is wrong.
var troubled = regexp.MustCompile(`(?m)^mirrord_(cluster_up\{.*\} 0$|` +
	`(lag_records|concerns|lanes\{.*state="(?:waiting|retrying|blocked|halted|paused|fenced)".*)\S* [^0])`)

// surfaces tell whether each is green. One that gives no answer is not.
var surfaces = map[string]func(*subject) bool{
	"status": func(s *subject) bool { return s.command("status").code == 0 },
	"the page": func(s *subject) bool {
		body, answered := s.scrape("/api/overview")
		if !answered {
			return false
		}
		o := decode[status.Overview](s.t, body)
		return len(o.Concerns) == 0 &&
			!slices.ContainsFunc(o.Clusters, func(c status.Cluster) bool { return !c.Up }) &&
			!slices.ContainsFunc(o.Lanes, func(l status.Lane) bool { return l.State != status.Running })
	},
	"the metrics": func(s *subject) bool {
		body, answered := s.scrape("/metrics")
		return answered && !troubled.MatchString(body)
	},
	"wait": func(s *subject) bool {
		got := s.command("wait", "--timeout", "3s")
		return got.code == 0 && !strings.Contains(got.stderr, "Warning")
	},
	"verify": func(s *subject) bool {
		got := s.command("verify")
		return got.code == 0 && !strings.Contains(got.stderr, "Warning")
	},
}

func (s *subject) scrape(path string) (body string, answered bool) {
	if s.d.Ended() || s.frozen {
		return "", false
	}
	_, body = s.d.get(path)
	return body, true
}

// green lists the surfaces that are.
func (s *subject) green() (names []string) {
	for _, name := range slices.Sorted(maps.Keys(surfaces)) {
		if surfaces[name](s) {
			names = append(names, name)
		}
	}
	return names
}

// greenOfAll asks at once, since a command waits a while for a cluster that is down.
func greenOfAll(subjects []*subject) [][]string {
	green := make([][]string, len(subjects))
	var group errgroup.Group
	group.SetLimit(24)
	for i, s := range subjects {
		group.Go(func() error {
			green[i] = s.green()
			return nil
		})
	}
	_ = group.Wait() // none fails
	return green
}

type prometheus struct {
	t    *testing.T
	addr string
}

func startPrometheus(t *testing.T, subjects []*subject) *prometheus {
	t.Helper()
	rules, err := filepath.Abs("../examples/monitoring/alerts.yml")
	check(t, err)
	lines := []string{"global: {scrape_interval: 5s, evaluation_interval: 5s}", "rule_files: ['" + rules + "']", "scrape_configs:", "- job_name: mirrord", "  static_configs:"}
	for _, s := range subjects {
		lines = append(lines, fmt.Sprintf("  - {targets: ['%s'], labels: {instance: %q}}", s.listen, s.name))
	}

	p := &prometheus{t: t, addr: fmt.Sprint("127.0.0.1:", broker.FreePort())}
	process, err := daemon.Start(daemon.Command(context.WithoutCancel(t.Context()), "prometheus",
		"--config.file", subjects[0].write("prometheus.yml", lines...), "--storage.tsdb.path", t.TempDir(), "--web.listen-address", p.addr))
	check(t, err)
	t.Cleanup(process.Kill)

	await(t, func() error { return wantText(process.Output(), "Server is ready") })
	await(t, func() error { return wantEqual("scraped", len(p.query("up == 1")), len(subjects)) })
	return p
}

type series struct{ Metric map[string]string }

func (p *prometheus) query(expr string) []series {
	_, body := httpGet(p.t, "http://"+p.addr+"/api/v1/query?query="+url.QueryEscape(expr))
	return decode[struct{ Data struct{ Result []series } }](p.t, body).Data.Result
}

// firing gives the alerts by fault. It fails on one that has no business firing.
func (p *prometheus) firing(subjects []*subject) map[string][]string {
	all := map[string][]string{}
	for _, alert := range p.query(`ALERTS{alertstate="firing"}`) {
		name := alert.Metric["instance"]
		all[name] = append(all[name], strings.TrimPrefix(alert.Metric["alertname"], "Mirrord"))
	}

	for _, s := range subjects {
		for _, alert := range all[s.name] {
			if !slices.Contains(strings.Fields(s.alerts+" "+s.mayAlert), alert) {
				p.t.Errorf("%s: %s fires", s.name, alert)
				s.mayAlert += " " + alert // once is enough
			}
		}
	}
	return all
}

// awaitAlerts polls at Prometheus's pace until each subject's alerts meet a condition.
func (p *prometheus) awaitAlerts(subjects []*subject, unmet func(s *subject, firing []string) error) {
	await(p.t, func() (err error) {
		time.Sleep(time.Second)
		firing := p.firing(subjects)
		for _, s := range subjects {
			if problem := unmet(s, firing[s.name]); problem != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", s.name, problem))
			}
		}
		return err
	})
}

// awaitFaults gives each subject's alerts once they fire or, without Prometheus, nil once the
// daemons have had their time to notice.
func (p *prometheus) awaitFaults(subjects []*subject) map[string][]string {
	if p == nil {
		for _, s := range subjects {
			await(s.t, func() error {
				if s.harmless {
					return wantEqual(s.name+": violations", len(s.violations()), 0)
				}
				return wantEqual(s.name+": the page is green", surfaces["the page"](s), false)
			})
		}
		return nil
	}

	p.awaitAlerts(subjects, func(s *subject, firing []string) error {
		if s.again != nil {
			s.again(s, firing)
		}
		return wantText(strings.Join(firing, " "), strings.Fields(s.alerts)...)
	})
	return p.firing(subjects)
}

func TestNoSurfaceIsGreenWhileTheCopyIsWrongOrStalled(t *testing.T) {
	needsRealKafka(t, "it restores and splits clusters")
	subjects := startSubjects(t)
	var alerts *prometheus
	if *withAlerts {
		alerts = startPrometheus(t, subjects)
		patience = 5 * time.Minute
	}

	for _, s := range subjects {
		s.harm(s)
	}
	firing := alerts.awaitFaults(subjects)

	for i, green := range greenOfAll(subjects) {
		s := subjects[i]
		if firing != nil && len(firing[s.name]) == 0 {
			green = append(green, "the alerts")
		}
		violations := s.violations()
		t.Logf("%s: green on %q; alerts %q; violations %d", s.name, green, firing[s.name], len(violations))

		switch {
		case s.harmless == (len(violations) > 0):
			t.Errorf("%s: the checker finds %q, which is not what this fault is here for", s.name, violations)
		case len(violations) > 0 && len(green) > 0:
			t.Errorf("%s: %q are green, and the checker finds %q", s.name, green, violations[0])
		}
	}

	// Red must not be the only answer.
	for _, s := range subjects {
		if s.heal != nil {
			s.heal(s)
		}
	}
	if alerts != nil {
		alerts.awaitAlerts(subjects, func(_ *subject, firing []string) error {
			lasting := slices.DeleteFunc(firing, func(alert string) bool { return alert == "RecordsLost" }) // it stays for an hour
			return wantEqual("alerts", strings.Join(lasting, " "), "")
		})
	}
	for _, s := range subjects {
		s.expectRecovery()
	}
}

func (s *subject) expectRecovery() {
	await(s.t, func() error {
		s.command("lane", "acknowledge")
		return wantEqual(s.name+": green surfaces", len(s.green()), len(surfaces))
	})
	if violations := s.violations(); !s.permanent && len(violations) > 0 {
		s.t.Errorf("%s: afterwards the checker finds %q", s.name, violations)
	}

	// The last surface is the run's own exit code, which no acknowledgement clears.
	s.d.Signal(syscall.SIGTERM)
	broken := strings.Contains(s.alerts, "RecordsLost") && !s.askedFor
	if code := s.d.Wait(); (code != 0) != broken {
		s.t.Errorf("%s: the run ends with %d", s.name, code)
	}
}
