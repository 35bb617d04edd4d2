// Package link makes two network namespaces with a real delay between them, so that
// TCP's window counts. It needs Linux, root, iproute2, vde-switch and vde-wirefilter.
package link

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"mirrord/e2e/internal/broker"
	"mirrord/e2e/internal/daemon"
	"mirrord/internal/pause"
)

// RoundTrip is the delay to the far side and back.
const RoundTrip = 100 * time.Millisecond

const (
	farVariable = "LINK_FAR_NAMESPACE"
	// The far side has an address behind the delay, and one that the harness reaches at once.
	farHost, directHost = "10.77.0.2", "10.78.0.2"
)

// Inside reports whether this process was started by Run.
func Inside() bool { return os.Getenv(farVariable) != "" }

// Far puts a cluster of one broker behind the delay. Only a process that is Inside may use it.
func Far(opt broker.Options) (far broker.Options, direct string) {
	direct = fmt.Sprint(directHost, ":", broker.FreePort())
	opt.Namespace, opt.Host, opt.Listeners = os.Getenv(farVariable), farHost, []string{"DIRECT://" + direct}
	opt.Settings = append(opt.Settings, "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,DIRECT:PLAINTEXT")
	return opt, direct
}

const wiring = `
ip netns add NEAR; ip netns add FAR
ip -n NEAR link set lo up; ip -n FAR link set lo up
ip -n NEAR link add slow type veth peer name slow netns FAR
ip -n NEAR link add direct type veth peer name direct netns FAR
for side in 0 1; do
  ip -n NEAR link add br$side type bridge
  ip netns exec NEAR ip tuntap add tap$side mode tap
  ip -n NEAR link set tap$side master br$side txqueuelen 10000 up
  ip -n NEAR link set br$side up
done
ip -n NEAR link set slow master br1 up
ip -n NEAR addr add 10.77.0.1/24 dev br0; ip -n FAR addr add 10.77.0.2/24 dev slow
ip -n NEAR addr add 10.78.0.1/24 dev direct; ip -n FAR addr add 10.78.0.2/24 dev direct
ip -n NEAR link set direct up; ip -n FAR link set direct up; ip -n FAR link set slow up`

// Run runs a command on the near side, and then takes the link down.
func Run(ctx context.Context, out io.Writer, command ...string) (err error) {
	if _, err := broker.Current.Java(ctx, nil, ""); err != nil { // nothing can be fetched from inside
		return err
	}
	dir, err := os.MkdirTemp("", "mirrord-link-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	name := "mirrord-" + strings.ToLower(rand.Text()[:6])
	near, far := name+"-near", name+"-far"
	sh := func(ctx context.Context, script string) error {
		if text, err := daemon.Command(ctx, "sh", "-ec", strings.NewReplacer("NEAR", near, "FAR", far).Replace(script)).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, text)
		}
		return nil
	}
	defer func() { err = errors.Join(err, sh(context.WithoutCancel(ctx), "ip netns del NEAR; ip netns del FAR")) }()
	if err := sh(ctx, wiring); err != nil {
		return err
	}
	for _, tool := range [][]string{
		{"vde_switch", "--hub", "--tap", "tap1", "--sock", dir + "/hub"},
		{"wirefilter", "-v", dir + "/hub:tap://tap0", "-d", fmt.Sprint(RoundTrip.Milliseconds() / 2)},
	} {
		cmd := daemon.Command(ctx, "ip", append([]string{"netns", "exec", near}, tool...)...)
		if _, err := cmd.StdinPipe(); err != nil { // each ends when its input does
			return err
		}
		p, err := daemon.Start(cmd)
		if err != nil {
			return err
		}
		defer p.Kill()
		for _, err := os.Stat(dir + "/hub/ctl"); err != nil; _, err = os.Stat(dir + "/hub/ctl") {
			if p.Ended() || !pause.For(ctx, 20*time.Millisecond) {
				return fmt.Errorf("%s did not start: %s", tool[0], p.Output())
			}
		}
	}
	cmd := daemon.Command(ctx, "ip", append([]string{"netns", "exec", near}, command...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), farVariable+"="+far), out, out
	return cmd.Run()
}
