package main

import (
	"encoding/json"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"

	"mirrord/config"
)

// addConfigFlags gives a command --config and the short flags.
func addConfigFlags(cmd *cobra.Command) {
	for _, flag := range config.Flags() {
		cmd.Flags().String(flag.Name, "", flag.Usage)
	}
}

// loadConfig reads the configuration. With partial, either side may be missing.
func loadConfig(cmd *cobra.Command, partial bool) (*config.Config, error) {
	in := config.Input{Flags: map[string]string{}, Getenv: os.Getenv, Partial: partial}
	for _, flag := range config.Flags() {
		if given := cmd.Flags().Lookup(flag.Name); given.Changed {
			in.Flags[flag.Name] = given.Value.String()
		}
	}
	return config.Load(in)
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

// optional gives value if its flag was set, and otherwise nil.
func optional[T int32 | int64](cmd *cobra.Command, flag string, value T) *T {
	if !cmd.Flags().Changed(flag) {
		return nil
	}
	return &value
}

// output prints result as JSON if --json asks for that, and otherwise by text.
func output[T any](cmd *cobra.Command, result T, text func(io.Writer)) error {
	if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
		encoder := json.NewEncoder(cmd.OutOrStdout())
		encoder.SetIndent("", "  ")
		return exitWith(exitNo, encoder.Encode(result))
	}
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	text(table)
	return exitWith(exitNo, table.Flush())
}

// printable keeps other people's text from driving the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r == '\n' || r == '\t' || unicode.IsPrint(r) {
			return r
		}
		return '?'
	}, text)
}
