package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"mirrord/config"
	"mirrord/internal/auth"
	"mirrord/internal/control"
	"mirrord/mirror"
)

// addConfigFlags gives a command --config and the short flags.
func addConfigFlags(cmd *cobra.Command) {
	for _, flag := range config.Flags() {
		cmd.Flags().String(flag.Name, "", flag.Usage)
	}

	cmd.Flags().StringSlice("clusters", nil, "of a MirrorMaker 2 file, only the flows into these `ALIASES`")
	cmd.Flags().Bool("new.consumer", false, "accepted; it has no effect")
	for _, flag := range config.MirrorMakerFlags() {
		cmd.Flags().String(flag.Name, "", flag.Usage)
		cmd.Flags().Lookup(flag.Name).Hidden = cmd.Name() != "mirrord"
	}

	cmd.Flags().Lookup("new.consumer").Hidden = true
	cobra.CheckErr(cmd.MarkFlagDirname("spool-dir"))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("compression", cobra.FixedCompletions(strings.Fields("keep none gzip snappy lz4 zstd"), cobra.ShellCompDirectiveNoFileComp)))
	if cmd.Args != nil {
		cmd.Args = clustersOnly
	}
}

// clustersOnly takes the further aliases of --clusters A B, as MirrorMaker 2 does.
func clustersOnly(cmd *cobra.Command, args []string) error {
	if cmd.Flags().Changed("clusters") {
		return nil
	}
	return cobra.NoArgs(cmd, args)
}

// loadConfig reads the configuration. With partial, either side may be missing.
func loadConfig(cmd *cobra.Command, partial bool) (*config.Config, error) {
	in := config.Input{Flags: map[string]string{}, Getenv: os.Getenv, Partial: partial}
	in.Clusters, _ = cmd.Flags().GetStringSlice("clusters")
	in.Clusters = append(in.Clusters, cmd.Flags().Args()...)
	for _, flag := range append(config.Flags(), config.MirrorMakerFlags()...) {
		if given := cmd.Flags().Lookup(flag.Name); given.Changed {
			in.Flags[flag.Name] = given.Value.String()
		}
	}

	cfg, err := config.Load(in)
	if err == nil && !partial {
		err = auth.Check(cfg) // a command for one side must not need the other's stores
	}

	return cfg, err
}

// newTool makes a command that takes the configuration and --json.
func newTool(use, short string, run func(cmd *cobra.Command, cfg *config.Config) error) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		cfg, err := loadConfig(cmd, true)
		if err != nil {
			return err
		}
		return run(cmd, cfg)
	}}
	addConfigFlags(cmd)
	cmd.Flags().Bool("json", false, "print JSON")
	return cmd
}

func require(cmd *cobra.Command, flags ...string) {
	for _, flag := range flags {
		cobra.CheckErr(cmd.MarkFlagRequired(flag))
	}
}

func addSelectionFlags(cmd *cobra.Command) {
	cmd.Flags().String("from", "", "only this source, by `NAME`")
	cmd.Flags().String("topic", "", "only this topic, by its `NAME` on the source")
	cmd.Flags().Int32("partition", 0, "only this partition, by `NUMBER`")
}

func addScopeFlags(cmd *cobra.Command, scope *mirror.Scope) {
	cmd.Flags().StringVar(&scope.From, "from", "", "the source's `NAME`, if there are several")
	cmd.Flags().StringVar(&scope.To, "to", "", "the target's `NAME`, if there are several")
	cmd.Flags().StringVar(&scope.Topic, "topic", "", "only this topic, by its `NAME` on the source")
}

func selection(cmd *cobra.Command) (s control.Selection) {
	s.Source, _ = cmd.Flags().GetString("from")
	s.Topic, _ = cmd.Flags().GetString("topic")
	partition, _ := cmd.Flags().GetInt32("partition")
	s.Partition = optional(cmd, "partition", partition)
	return s
}

// optional gives value if its flag was set, and otherwise nil.
func optional[T int32 | int64](cmd *cobra.Command, flag string, value T) *T {
	if !cmd.Flags().Changed(flag) {
		return nil
	}
	return &value
}

func parseTime(flag, text string) (time.Time, error) {
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return t, fmt.Errorf("%s: %q is not a time with its zone, like 2026-01-31T08:00:00Z", flag, text)
	}
	return t, nil
}
