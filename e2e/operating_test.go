package e2e

// What an operator sees and does: status, reloads, reporters, HTTP and the package.

import (
	"bufio"
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"mirrord/e2e/internal/daemon"
	"mirrord/internal/status"
)

var distDir = flag.String("dist", "", "install the .deb in this directory on this machine, and test it")

func TestStatusPutsTheWorstLaneFirstAndAnswersWithBothClustersDown(t *testing.T) {
	s := newScene(t)
	well, sick := s.topic("a-well", 2), s.topic("b-sick", 1)
	s.west.createTopic(sick.name, 1, "max.message.bytes=20000")
	s.command("status").expect(3, "no daemon is running")
	d := s.start()
	d.awaitDelivery(well, sick)
	s.command("status").expect(0, "3 running")
	sick.send(sick.padded(0, 1, 50_000)...)
	d.awaitState(sick, 0, status.Blocked)
	text := s.command("status").expect(1, "1 blocked, 2 running", "source offset 0", "Remedy: raise max.message.bytes").stdout
	check(t, wantEqual("worst first", strings.Index(text, sick.name) < strings.Index(text, well.name), true))
	first := decode[status.Report](t, s.command("status", "--json").expect(1).stdout).Lanes[0]
	check(t, wantEqual("first lane", fmt.Sprint(first.Topic, *first.DrainLagRecords, *first.IngestLagRecords, first.CatchUpSeconds), sick.name+"1 0 <nil>"))

	watch := s.startWith("status", "--watch", "--config", s.config())
	s.east.proxy.Down()
	s.west.proxy.Down()
	watch.awaitLog("Cluster east is down", "Cluster west is down", "unknown")
	d.awaitMetric("NaN", "mirrord_lag_records", well.name)
	d.awaitMetric("0", "mirrord_cluster_up", "west")
}

func TestSIGHUPReloadsAndABadFileLeavesTheOldOneRunning(t *testing.T) {
	s := newScene(t)
	first, second := s.topic("first", 2), s.topic("second", 1)
	second.fill(10)
	file := filepath.Join(s.dir, "live.yaml")
	install := func(options ...string) {
		s.mirrors = []string{s.mirror("east", "west", options...)}
		check(t, os.Rename(s.config(), file))
	}
	install("whitelist: " + first.name)
	stop := first.trickle()
	d := s.startWith("run", "--config", file)
	d.awaitProgress([]*topic{first})
	before := d.status().Daemon.ConfigHash

	install("whitelist: '(oops'")
	d.Signal(syscall.SIGHUP)
	d.awaitLog("the old configuration keeps running", "never closed")
	d.awaitMetric("0", "mirrord_config_last_reload_successful")
	s.command("status").expect(2, "never closed")
	s.command("status", "--spool-dir", s.spoolDir()).expect(0, "The last reload failed")
	d.awaitProgress([]*topic{first})

	s.spool = "max_bytes: 1GiB"
	s.class(second, "compression: zstd")
	install()
	d.Signal(syscall.SIGHUP)
	d.awaitLog("msg=reloaded")
	d.awaitMetric("1", "mirrord_config_last_reload_successful")
	if now := d.status(); now.Daemon.ConfigHash == before || now.Spool.MaxBytes != 1<<30 {
		t.Errorf("%+v", now.Daemon)
	}
	d.awaitProgress([]*topic{first})
	stop()
	s.finish(d, []*topic{first, second})
	check(t, wantEqual("codec", s.west.batches(second.name, 0)[0].Attributes&7, 4))
}

func TestAReloadThatCannotTakeEffectLeavesTheOldOneRunning(t *testing.T) {
	s := newScene(t)
	tp, file := s.topic("reloaded", 1), filepath.Join(s.dir, "live.yaml")
	check(t, os.Rename(s.config(), file))
	stop := tp.trickle()
	d := s.startWith("run", "--config", file)
	d.awaitProgress([]*topic{tp})
	before := d.status().Daemon.ConfigHash
	moved, unusable := s.twin(), *s
	unusable.class(tp, fmt.Sprintf("spool_dir: '%s'", filepath.Join(file, "below-a-file"))) // which only opening the spool shows
	for next, cause := range map[*scene]string{moved: "need a restart", &unusable: "below-a-file"} {
		check(t, os.Rename(next.config(), file))
		d.Signal(syscall.SIGHUP)
		await(t, func() error { return wantText(d.status().Daemon.ReloadError, cause) })
		check(t, wantEqual("configuration", d.status().Daemon.ConfigHash, before))
		d.awaitProgress([]*topic{tp})
	}
	stop()
	s.finish(d, []*topic{tp})
}

func TestStatusForecastsTheCatchUpAndTheSourcesRetention(t *testing.T) {
	const rate, records, size = 100 << 10, 10_000, 1000
	s := newScene(t, fmt.Sprint("max_bandwidth: ", rate))
	tp, forever := s.topic("forecast", 1, "retention.ms=3600000"), s.topic("forever", 1, "retention.ms=-1")
	tp.sendWith(s.east.client(kgo.ProducerBatchMaxBytes(8<<10)), tp.padded(0, records, size)...)
	d := s.start()
	near := func(what string, got *float64, want float64) error {
		if got == nil || *got < want/2 || *got > 2*want {
			return fmt.Errorf("%s is not known, or not about %.0f s", what, want)
		}
		return nil
	}
	d.awaitLane(tp, 0, func(l status.Lane) error {
		left := float64(records-l.DeliveredRecords) * size / rate
		return errors.Join(near("the catch-up", l.CatchUpSeconds, left), near("the retention's headroom", l.RetentionSeconds, 3600))
	})
	d.awaitDelivery(forever)
	d.awaitMetric("+Inf", "mirrord_retention_headroom_seconds", forever.name)
	s.command("lane", "pause", "--topic", tp.name).expect(0)
	d.awaitLane(tp, 0, func(l status.Lane) error {
		return wantEqual("a paused lane never catches up", l.CatchUpSeconds == nil, true)
	})
}

func TestTheFiguresReachGraphiteCSVAndTheLog(t *testing.T) {
	s := newScene(t)
	tp := s.topic("reported", 2)
	tp.fill(21)
	carbon, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	defer func() { check(t, carbon.Close()) }()
	s.extra = fmt.Sprintf("metrics: {interval: 200ms, log: true, graphite: '%s', csv_dir: '%s/csv'}", carbon.Addr(), s.dir)
	d := s.start()
	check(t, carbon.SetDeadline(time.Now().Add(patience)))
	await(t, func() error {
		conn, err := carbon.Accept()
		check(t, err)
		text, _ := bufio.NewReader(conn).ReadString(0)
		return errors.Join(conn.Close(), wantText(text, "kafka.mirrord_delivered_records_total.source.east.target.west.topic."+tp.name+" 42 "))
	})
	d.awaitLog("delivered_records_total=42", "lanes_running=2", "lag_seconds=0")
	files, _ := filepath.Glob(filepath.Join(s.dir, "csv", "*.csv"))
	table, err := os.ReadFile(files[len(files)-1])
	check(t, errors.Join(err, wantText(string(table), "time,metric,", "mirrord_delivered_records_total,east,west,"+tp.name+",,42\n")))

	_, coarse := d.get("/metrics")
	_, fine := d.get("/metrics?partitions=true")
	check(t, errors.Join(wantEqual("by partition", strings.Contains(coarse, "partition="), false), wantText(fine, `partition="1"`)))
	for _, histogram := range []string{"delivery_delay_seconds", "batch_size_bytes", "request_duration_seconds", "fsync_duration_seconds"} {
		check(t, wantEqual(histogram+" has counted", regexp.MustCompile(`mirrord_`+histogram+`_count\S* [1-9]`).MatchString(coarse), true))
	}
	code, _ := d.get("/debug/pprof/")
	check(t, wantEqual("profiling, unasked", code, http.StatusNotFound))
}

func TestHTTPTakesTLSAndAPasswordAndSystemdIsTold(t *testing.T) {
	s := loneScene(t)
	model := httptest.NewTLSServer(nil) // for its certificate
	defer model.Close()
	key, err := x509.MarshalPKCS8PrivateKey(model.TLS.Certificates[0].PrivateKey)
	check(t, err)
	identity := s.write("http.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: model.Certificate().Raw})), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	text, err := os.ReadFile(s.config())
	check(t, err)
	file := s.write("secured.yaml", strings.Replace(string(text), "http: {", fmt.Sprintf("http: {cert: '%s', username: sre, password: '${file:%s}', profiling: true, ", identity, s.write("password", "one")), 1))
	name := "@mirrord-" + s.prefix
	systemd, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: name})
	check(t, err)
	defer func() { check(t, systemd.Close()) }()
	t.Setenv("NOTIFY_SOCKET", name)
	told := func(want string) {
		message := make([]byte, 100)
		check(t, systemd.SetDeadline(time.Now().Add(patience)))
		n, err := systemd.Read(message)
		check(t, errors.Join(err, wantText(string(message[:n]), want)))
	}
	d := s.startWith("run", "--config", file)
	told("READY=1")
	d.awaitLog("msg=started")
	answers := func(login, path string, want int) {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+login+listenLine.FindStringSubmatch(d.Output())[1]+path, nil)
		check(t, err)
		response, err := model.Client().Do(request)
		check(t, err)
		check(t, errors.Join(response.Body.Close(), wantEqual(login+path, response.StatusCode, want)))
	}
	for _, path := range []string{"/", "/page/app.js", "/metrics", "/api/status", "/api/overview", "/debug/pprof/heap"} {
		answers("", path, http.StatusUnauthorized)
		answers("sre:two@", path, http.StatusUnauthorized)
		answers("sre:one@", path, http.StatusOK)
	}
	answers("", "/healthz", http.StatusOK)
	s.write("password", "two")
	d.Signal(syscall.SIGHUP)
	told("RELOADING=1")
	told("READY=1")
	answers("sre:two@", "/metrics", http.StatusOK)
	d.stop(0)
	told("STOPPING=1")
}

func TestTheDebianPackageInstallsAndMirrors(t *testing.T) {
	if *distDir == "" {
		t.Skip("changes this machine (make test-dist)")
	}
	sh := func(script string) string {
		cmd := daemon.Command(context.WithoutCancel(t.Context()), "sh", "-ec", script)
		cmd.Dir = *distDir
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", script, err, out)
		}
		return string(out)
	}
	sh("test ! -e /usr/bin/mirrord; test ! -e /var/lib/mirrord") // never someone's real installation
	// Each platform has an archive, and Linux two packages besides.
	files := 8
	if platforms := os.Getenv("PLATFORMS"); platforms != "" {
		files = len(strings.Fields(platforms)) + 2*strings.Count(platforms, "linux/")
	}
	check(t, wantEqual("files", strings.Count(sh("sha256sum -c checksums.txt"), ": OK"), files))
	t.Cleanup(func() { sh("dpkg --purge mirrord; test -e /var/lib/mirrord; rm -r /var/lib/mirrord; userdel mirrord") })
	sh("dpkg -i mirrord_*_" + runtime.GOARCH + ".deb")
	sh("if command -v systemd-analyze; then systemd-analyze verify /usr/lib/systemd/system/mirrord.service; fi")
	check(t, wantText(sh("mirrord __complete sta; cat /usr/share/bash-completion/completions/mirrord"), "status", "__start_mirrord"))
	s := loneScene(t)
	tp := s.topic("packaged", 2)
	tp.fill(100)
	sh(fmt.Sprintf("cd /; runuser -u mirrord -- /usr/bin/mirrord run --once --config /etc/mirrord/mirrord.yaml --listen off --source %s --target %s --whitelist %s",
		s.east.addrs[0], s.west.addrs[0], tp.name))
	s.verify(tp)
}
