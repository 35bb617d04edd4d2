package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"mirrord/config"
)

// watcher is a log that is told each line.
type watcher func(line string)

func (w watcher) Write(line []byte) (int, error) {
	w(string(line))
	return len(line), nil
}

func TestSystemdIsToldOfAStopWheneverItComes(t *testing.T) {
	for moment, want := range map[string]string{
		"msg=started":  "READY=1 STOPPING=1",
		"loading":      "READY=1 RELOADING=1 STOPPING=1",
		"msg=reloaded": "READY=1 RELOADING=1 READY=1 STOPPING=1",
	} {
		t.Run(moment, func(t *testing.T) {
			name := fmt.Sprint("@mirrord-test-", os.Getpid())
			systemd, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: name})
			if err != nil {
				t.Skip("no abstract sockets here:", err)
			}
			defer func() { _ = systemd.Close() }()
			t.Setenv("NOTIFY_SOCKET", name)

			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			happened := func(event string) {
				if words := strings.Fields(event); slices.Contains(words, moment) {
					stop()
				} else if slices.Contains(words, "msg=started") {
					_ = syscall.Kill(os.Getpid(), syscall.SIGHUP) // or the messages below differ
				}
			}
			cfg := withoutBrokers(t)
			s := newService(slog.New(slog.NewTextHandler(watcher(happened), nil)), func() (*config.Config, error) {
				happened("loading")
				return cfg, nil
			})
			if err := s.run(ctx, cfg, false); err != nil {
				t.Fatal(err)
			}

			s.tell("end")
			var told []string
			for message := make([]byte, 100); ; {
				n, err := systemd.Read(message)
				if err != nil || string(message[:n]) == "end" {
					break
				}
				told = append(told, string(message[:n]))
			}
			if got := strings.Join(told, " "); got != want {
				t.Errorf("systemd was told %q, want %q", got, want)
			}
		})
	}
}

// withoutBrokers configures a mirror between two ports that hang up at once.
func withoutBrokers(t *testing.T) *config.Config {
	flags := map[string]string{"whitelist": "x", "listen": "off", "spool-dir": t.TempDir()}
	for _, side := range []string{"source", "target"} {
		server := httptest.NewUnstartedServer(nil)
		server.Config.ReadTimeout = time.Millisecond
		server.Start()
		t.Cleanup(server.Close)
		flags[side] = server.Listener.Addr().String()
	}
	cfg, err := config.Load(config.Input{Flags: flags})
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}
