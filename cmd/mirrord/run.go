package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"mirrord/config"
	"mirrord/internal/control"
	"mirrord/internal/httpapi"
	"mirrord/mirror"
)

func newRun() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the mirrors until stopped",
		Example: "  mirrord run --config mirrord.yaml\n  mirrord run --config mm2.properties\n" +
			"  mirrord run --source east:9092 --target west:9092 --whitelist 'orders,payments'",
		Args: cobra.NoArgs,
	}
	makeRunnable(cmd)
	return cmd
}

func makeRunnable(cmd *cobra.Command) {
	addConfigFlags(cmd)
	once := cmd.Flags().Bool("once", false, "stop once all that the source held at the start is delivered")
	format := cmd.Flags().String("log-format", "text", "`FORMAT` of the log on standard error: text or json")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		log, err := newLogger(cmd.ErrOrStderr(), *format)
		if err != nil {
			return err
		}
		cfg, err := loadConfig(cmd, false)
		if err != nil {
			return err
		}
		return exitWith(exitNo, run(cmd.Context(), cfg, log, *once))
	}
}

func newLogger(to io.Writer, format string) (*slog.Logger, error) {
	switch format {
	case "text":
		return slog.New(slog.NewTextHandler(to, nil)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(to, nil)), nil
	}
	return nil, fmt.Errorf("--log-format: %q is not text or json", format)
}

func run(ctx context.Context, cfg *config.Config, log *slog.Logger, once bool) (err error) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(cfg.Memory - cfg.Memory/8 + cfg.Cleaner.DedupeBuffer) // the rest is for the binary and stacks
	}
	daemon, err := mirror.Open(cfg, log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, daemon.Close()) }()

	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	var servers errgroup.Group
	defer func() {
		stopServing()
		err = errors.Join(err, servers.Wait())
	}()
	address := "off"
	if cfg.HTTP.Listen != "" {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cfg.HTTP.Listen)
		if err != nil {
			return fmt.Errorf("%w; choose another address with --listen, or --listen off", err)
		}
		address = listener.Addr().String()
		servers.Go(func() error { return httpapi.Serve(serving, listener, httpapi.Handler(daemon)) })
	}
	if socket, err := control.Listen(cfg.Spool.Dir); err != nil {
		log.Warn("commands such as `mirrord lane` will not reach this daemon", "error", err)
	} else {
		servers.Go(func() error { return httpapi.Serve(serving, socket, commands(daemon)) })
	}
	log.Info("started", "version", buildInfo().Version, "spool", cfg.Spool.Dir, "listen", address)
	defer log.Info("stopped")
	return daemon.Run(ctx, once)
}

func commands(daemon *mirror.Daemon) http.Handler {
	mux := http.NewServeMux()
	control.Lanes.Handle(mux, daemon.Command)
	control.Cleaner.Handle(mux, daemon.Clean)
	return mux
}
