package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"mirrord/e2e/internal/broker"
	"mirrord/e2e/internal/link"
)

func TestALongLinkGetsConnectionsAndAQuietTopicGetsPast(t *testing.T) {
	needsRealKafka(t, "it is about a broker's socket buffers")
	if !link.Inside() {
		if _, err := exec.LookPath("wirefilter"); err != nil || os.Getuid() != 0 {
			t.Skip("needs root and wirefilter")
		}
		var out strings.Builder
		err := link.Run(t.Context(), &out, os.Args[0], "-real", "-test.v", "-test.run", t.Name())
		if err != nil || !strings.Contains(out.String(), "--- PASS") {
			t.Fatalf("%v\n%s", err, &out)
		}
		return
	}
	opt, direct := link.Far(broker.Options{})
	started := startReal(t, opt)
	t.Cleanup(started.Close)
	near, far := newCluster(t, "east"), connect(t, []string{direct})
	addrs := map[*cluster]string{near: near.addrs[0], far: started.Addrs()[0]}
	for _, s := range []*scene{sceneOn(t, near, far), sceneOn(t, far, near)} {
		bulk, quiet := s.topic("bulk", 16), s.topic("quiet", 1)
		for partition := range bulk.partitions {
			bulk.sendWith(s.east.client(kgo.ProducerBatchMaxBytes(250_000)), bulk.padded(partition, 120, 50_000)...)
		}
		bulk.sendWith(s.east.client(kgo.ProducerBatchMaxBytes(250_000)), bulk.padded(0, 120, 50_000)...) // which outlasts the others
		d := s.startWith(append(s.ownFlags(), "run", "--source", addrs[s.east], "--target", addrs[s.west], "--whitelist", s.prefix+".*")...)
		await(t, func() error {
			table, err := os.ReadFile("/proc/self/net/tcp")
			const established, farHost = " 01 ", " 02004D0A:" // as the kernel spells them
			open := 0
			for line := range strings.Lines(string(table)) {
				if strings.Contains(line, farHost) && strings.Contains(line, established) {
					open++
				}
			}
			return errors.Join(err, wantEqual(fmt.Sprint(open, " connections cover the partitions"), open > 16 && s.west.end(bulk.name, 15) > 0, true))
		})
		for want := range int64(3) {
			quiet.fill(1)
			await(t, func() error { return wantEqual("quiet records", s.west.end(quiet.name, 0), want+1) })
		}
		check(t, wantEqual("they overtook the backlog", s.west.end(bulk.name, 0) < 240, true))
		d.awaitDeliveryTo("target", bulk)
		d.stop(0)
		s.verify(bulk, quiet)
	}
}
