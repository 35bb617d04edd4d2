package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"mirrord/e2e/internal/broker"
	"mirrord/e2e/internal/daemon"
)

var withAlerts = flag.Bool("alerts", false, "run the shipped alert rules on Prometheus, at their own pace")

// patient is one daemon under Prometheus, with one fault.
type patient struct {
	*scene
	tp     *topic
	daemon *running
	file   string
	// must fire during the fault, and only may besides.
	must, may  string
	harm, heal func()
}

func startPrometheus(t *testing.T, patients map[string]*patient, addrs map[string]string) (firing func() map[string][]string) {
	t.Helper()
	rules, err := filepath.Abs("../examples/monitoring/alerts.yml")
	check(t, err)
	s, addr := patients["idle"].scene, fmt.Sprint("127.0.0.1:", broker.FreePort())
	lines := []string{"global: {scrape_interval: 2s, evaluation_interval: 2s}", "rule_files: ['" + rules + "']", "scrape_configs:", "- job_name: mirrord", "  static_configs:"}
	for name, target := range addrs {
		lines = append(lines, fmt.Sprintf("  - {targets: ['%s'], labels: {instance: %s}}", target, name))
	}
	p, err := daemon.Start(daemon.Command(context.WithoutCancel(t.Context()), "prometheus", "--config.file", s.write("prometheus.yml", lines...),
		"--storage.tsdb.path", t.TempDir(), "--web.listen-address", addr))
	check(t, err)
	t.Cleanup(p.Kill)
	query := func(expr string) []struct{ Metric map[string]string } {
		_, body := httpGet(t, "http://"+addr+"/api/v1/query?query="+url.QueryEscape(expr))
		return decode[struct {
			Data struct {
				Result []struct{ Metric map[string]string }
			}
		}](t, body).Data.Result
	}
	await(t, func() error { return wantText(p.Output(), "Server is ready") })
	await(t, func() error { return wantEqual("scraped", len(query("up == 1")), len(addrs)) })
	return func() map[string][]string {
		all := map[string][]string{}
		for _, alert := range query(`ALERTS{alertstate="firing"}`) {
			all[alert.Metric["instance"]] = append(all[alert.Metric["instance"]], strings.TrimPrefix(alert.Metric["alertname"], "Mirrord"))
		}
		return all
	}
}

func (p *patient) afflict(name string) {
	deny := literal().Topics(p.tp.name).Deny("User:ANONYMOUS").DenyHosts("*").Operations(kadm.OpRead)
	allow := literal().Topics(p.tp.name).Allow("User:ANONYMOUS").AllowHosts("*").Operations(kadm.OpAll)
	switch name {
	case "marker":
		p.tp.transactor().run(true, 5)
	case "target":
		p.must, p.may, p.heal = "ClusterDown Lagging Stalled", "", p.west.proxy.Up
		p.harm = func() { p.west.proxy.Down(); p.tp.fill(10) }
	case "source":
		p.must, p.harm, p.heal = "ClusterDown LagUnknown", p.east.proxy.Down, p.east.proxy.Up
	case "acl":
		p.must = "LanesBlocked LagUnknown"
		p.harm = func() {
			for _, acl := range []*kadm.ACLBuilder{allow, deny} {
				_, err := p.east.admin.CreateACLs(p.t.Context(), acl)
				check(p.t, err)
			}
		}
		p.heal = func() {
			_, err := p.east.admin.DeleteACLs(p.t.Context(), deny)
			check(p.t, err)
		}
	case "oversized":
		p.must = "LanesBlocked Lagging Stalled"
		p.harm = func() {
			p.west.configure(p.tp.name, "max.message.bytes", "20000")
			p.tp.send(p.tp.padded(0, 1, 50_000)...)
		}
		p.heal = func() { p.west.configure(p.tp.name, "max.message.bytes", "100000") }
	case "spool":
		p.spool, p.must, p.may, p.heal = "max_bytes: 16MiB", "SpoolFilling TopicFillsSpool", "ClusterDown Lagging Stalled", p.west.proxy.Up
		p.harm = func() { p.west.proxy.Down(); p.tp.send(p.tp.padded(0, 2000, 10_000)...) }
	case "crash":
		p.must, p.may, p.heal = "CrashLooping Lagging", "ClusterDown Stalled", p.west.proxy.Up
		p.harm = func() { p.west.proxy.Down(); p.tp.fill(10) }
	}
}

func TestEachFaultFiresItsAlertWhichClearsOnRecovery(t *testing.T) {
	if !*withAlerts {
		t.Skip("takes five minutes (make alerts)")
	}
	patience = 5 * time.Minute
	east := startReal(t, broker.Options{Settings: []string{"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "allow.everyone.if.no.acl.found=true"}})
	t.Cleanup(east.Close)
	patients, addrs := map[string]*patient{}, map[string]string{}
	for _, name := range strings.Fields("idle marker target source acl oversized spool crash") {
		p := &patient{scene: sceneOn(t, connectReal(t, east), newCluster(t, "west")), harm: func() {}, heal: func() {}}
		p.tp, patients[name], addrs[name] = p.topic(name, 1), p, fmt.Sprint("127.0.0.1:", broker.FreePort())
		p.tp.fill(10)
		p.afflict(name)
		p.mirrors = []string{strings.Replace(p.mirrors[0], "300ms", "2s", 1)}
		p.file = p.config()
		p.daemon = p.startWith("run", "--config", p.file, "--listen", addrs[name])
		p.daemon.awaitDelivery(p.tp)
	}
	firing := startPrometheus(t, patients, addrs)
	// look fails on an alert that has no business firing, and reports those that are out of place.
	look := func(harmed bool) (err error) {
		all := firing()
		for name, p := range patients {
			for _, alert := range all[name] {
				if !slices.Contains(strings.Fields(p.must+" "+p.may), alert) {
					t.Fatalf("%s fires for %s", alert, name)
				}
			}
			if harmed {
				err = errors.Join(err, wantText(name+": "+strings.Join(all[name], " "), strings.Fields(p.must)...))
			} else {
				err = errors.Join(err, wantEqual(name, strings.Join(all[name], " "), ""))
			}
		}
		return err
	}
	for _, p := range patients {
		p.harm()
	}
	crash, crashed := patients["crash"], time.Now()
	await(t, func() error {
		if time.Since(crashed) > 12*time.Second && !slices.Contains(firing()["crash"], "CrashLooping") {
			crash.daemon.Kill()
			crash.daemon, crashed = crash.startWith("run", "--config", crash.file, "--listen", addrs["crash"]), time.Now()
		}
		return look(true)
	})
	for _, p := range patients {
		p.heal()
	}
	await(t, func() error { return look(false) })
	for _, p := range patients {
		p.verify(p.tp)
	}
}
