package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/spf13/cobra"

	"mirrord/config"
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

		s := newService(log, func() (*config.Config, error) { return loadConfig(cmd, false) })
		cfg, err := s.load()
		if err != nil {
			return err
		} else if *once && cfg.Fleet != "" {
			return errors.New("--once does not go with a fleet; run the daemons, and use `mirrord wait`")
		}

		return exitWith(exitNo, s.run(cmd.Context(), cfg, *once))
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
