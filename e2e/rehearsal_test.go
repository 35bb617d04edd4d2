package e2e

// The disaster drill of docker-compose.yml. It runs on Docker with -compose, and
// on local brokers, with the same mirrord configuration, with -real.

import (
	"context"
	"flag"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"mirrord/e2e/internal/broker"
	"mirrord/e2e/internal/daemon"
)

var onDocker = flag.Bool("compose", false, "run the rehearsal with docker compose")

// site is the two clusters and the mirror, wherever they run.
type site interface {
	cutLink()
	killSource()
	restore()
	mirrord(args ...string) string
	// kafka runs one of Kafka's classes as a service, against the named cluster.
	kafka(service, cluster, class string, args ...string) string
}

func TestTheRehearsal(t *testing.T) {
	var s site
	if *onDocker {
		s = upOnDocker(t)
	} else {
		needsRealKafka(t, "it runs Kafka's own producer and consumer")
		s = upLocally(t)
	}
	produce := func(cluster string, series, n int) {
		s.kafka("traffic", cluster, "org.apache.kafka.tools.VerifiableProducer", "--topic", "orders", "--value-prefix", fmt.Sprint(series), "--max-messages", fmt.Sprint(n))
	}
	consume := func(cluster, group string, limit ...string) (values []string) {
		if limit == nil {
			limit = []string{"--timeout-ms", "15000"} // of silence, which includes joining the group
		}
		args := append([]string{"--topic", "orders", "--group", group, "--from-beginning"}, limit...)
		for line := range strings.Lines(s.kafka("consumer", cluster, "org.apache.kafka.tools.consumer.ConsoleConsumer", args...)) {
			if len(line) > 2 && line[1] == '.' {
				values = append(values, strings.TrimSpace(line))
			}
		}
		return values
	}
	s.kafka("traffic", "east", "org.apache.kafka.tools.TopicCommand", "--create", "--topic", "orders", "--partitions", "1")
	produce("east", 1, 1000)
	read := consume("east", "billing", "--max-messages", "600", "--timeout-ms", "60000")
	s.mirrord("wait")
	await(t, func() error { return wantText(s.mirrord("failover", "--dry-run", "--json"), `"source_offset": 600`) })

	t.Log("The link is cut, 100 more records reach the source, and the source dies.")
	s.cutLink()
	produce("east", 2, 100)
	s.killSource()
	t.Log(s.mirrord("failover"))
	produce("west", 3, 200)
	t.Log("The source returns.")
	s.restore()
	s.mirrord("failback", "--stranded", "deliver", "--keep-promoted")
	read = append(read, consume("west", "billing")...)
	t.Log(s.mirrord("failback"))
	produce("east", 4, 50)
	read = append(read, consume("east", "billing")...)
	s.mirrord("wait")
	s.mirrord("verify")

	var want []string
	for series, n := range []int{1000, 100, 200, 50} {
		for i := range n {
			want = append(want, fmt.Sprintf("%d.%d", series+1, i))
		}
	}
	slices.Sort(want)
	for who, got := range map[string][]string{"the consumer read": read, "east holds": consume("east", "audit"), "west holds": consume("west", "audit")} {
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Fatalf("Verdict: failed. Of %d records %s %d, %d of them different.", len(want), who, len(got), len(slices.Compact(got)))
		}
	}
	t.Logf("Verdict: passed. The consumer read each of %d records once, and both clusters hold each once.", len(want))
}

type dockerSite struct{ t *testing.T }

func upOnDocker(t *testing.T) dockerSite {
	s := dockerSite{t}
	t.Cleanup(func() { s.docker("compose", "down", "--volumes") })
	s.docker("compose", "up", "--build", "--detach", "--wait")
	return s
}

func (s dockerSite) docker(args ...string) string {
	cmd := exec.CommandContext(context.WithoutCancel(s.t.Context()), "docker", args...)
	cmd.Dir = ".."
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.t.Fatalf("docker %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return string(out)
}

func (s dockerSite) cutLink()    { s.docker("network", "disconnect", "mirrord_east", "mirrord") }
func (s dockerSite) killSource() { s.docker("compose", "kill", "east") }

func (s dockerSite) restore() {
	s.docker("compose", "up", "--detach", "--wait", "--no-recreate", "east")
	s.docker("network", "connect", "mirrord_east", "mirrord")
}

func (s dockerSite) mirrord(args ...string) string {
	return s.docker(append([]string{"exec", "mirrord", "/mirrord"}, args...)...)
}

func (s dockerSite) kafka(service, cluster, class string, args ...string) string {
	return s.docker(append([]string{"compose", "run", "--rm", "-T", service, class, "--bootstrap-server", cluster + ":9092"}, args...)...)
}

type localSite struct {
	*scene
	flags []string
}

func upLocally(t *testing.T) localSite {
	s := localSite{scene: sceneOn(t, ownCluster(t, broker.Options{}), ownCluster(t, broker.Options{}))}
	config, err := filepath.Abs("../examples/rehearsal/mirrord.yaml")
	check(t, err)
	s.flags = []string{"--config", config, "--source", s.east.proxy.Addr(), "--target", s.west.proxy.Addr(), "--spool-dir", s.spoolDir(), "--listen", "off"}
	p, err := daemon.Start(daemon.Command(t.Context(), program, append([]string{"run"}, s.flags...)...))
	check(t, err)
	t.Cleanup(p.Kill)
	return s
}

func (s localSite) cutLink()    { s.east.proxy.Down() }
func (s localSite) killSource() { s.east.real.Stop(1, syscall.SIGKILL) }

func (s localSite) restore() {
	check(s.t, s.east.real.Start(s.t.Context(), 1))
	s.east.awaitPartitions("orders", 1)
	s.east.proxy.Up()
}

func (s localSite) mirrord(args ...string) string {
	return invoke(s.t, append(args, s.flags...)...).expect(0).stdout
}

func (s localSite) kafka(_, cluster, class string, args ...string) string {
	out, err := broker.Current.Tool(s.t.Context(), class, append([]string{"--bootstrap-server", s.clusters[cluster].addrs[0]}, args...)...)
	check(s.t, err)
	return out
}
