package main

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"mirrord/config"
	"mirrord/internal/control"
)

func newForget() *cobra.Command {
	var c control.ForgetCommand
	const short = "Drop from the spool a topic that the source no longer lists, or that no mirror selects"
	cmd := newTool("forget", short, func(cmd *cobra.Command, cfg *config.Config) error {
		all, err := control.Forget.Call(cmd.Context(), cfg.Spool.Dir, c)
		if err != nil {
			return exitWith(exitCannotTell, err)
		}

		if len(all) == 0 {
			return exitWith(exitNo, errors.New("the daemon has nothing of such a topic to forget; give its name on the source"))
		}
		if err := output(cmd, all, func(w io.Writer) { printForgotten(w, c, all) }); err != nil {
			return err
		}

		if slices.ContainsFunc(all, func(f control.Forgotten) bool { return f.Error != "" }) {
			return exitWith(exitNo, errors.New("the topic was not forgotten"))
		}
		return nil
	})

	flags := cmd.Flags()
	flags.StringVar(&c.Source, "from", "", "only this source, by `NAME`")
	flags.StringVar(&c.Topic, "topic", "", "the topic, by its `NAME` on the source")
	flags.BoolVar(&c.Force, "force", false, "also drop undelivered records, for good")
	flags.BoolVar(&c.DryRun, "dry-run", false, "say what would be lost")
	require(cmd, "topic")
	return cmd
}

func printForgotten(w io.Writer, c control.ForgetCommand, all []control.Forgotten) {
	fmt.Fprintln(w, "SOURCE\tTOPIC\tPARTITIONS\tBYTES\tUNDELIVERED OFFSETS\tUNACKNOWLEDGED LOSSES\tRESULT")
	for _, f := range all {
		result := "done"
		switch {
		case f.Error != "":
			result = "failed: " + printable(f.Error)
		case c.DryRun && !c.Force && (f.Undelivered > 0 || f.Losses > 0 || f.SourceSilent):
			result = "would forget, but only with --force"
		case c.DryRun:
			result = "would forget"
		}
		fmt.Fprintf(w, "%s\t%s\t%d\t%d\t%d\t%d\t%s\n", f.Source, printable(f.Topic), f.Partitions, f.Bytes, f.Undelivered, f.Losses, result)
	}

	for _, f := range all {
		if f.RetainedBy != "" {
			fmt.Fprintf(w, "Those bytes are what class %s retains, and may be the only copy.\n", printable(f.RetainedBy))
		}
		for _, target := range f.StateRemoved {
			fmt.Fprintf(w, "The copy on %s is deleted, so its offset map and saved offsets go too.\n", target)
		}
		for _, target := range f.StateInUse {
			fmt.Fprintf(w, "Its state on %s stays, since another daemon may have its lanes. Run this there or, if that has ended, again in 20 s.\n", target)
		}
		for _, target := range f.Unreachable {
			fmt.Fprintf(w, "%s does not answer. If its copy is deleted, run this again when it is back.\n", target)
		}
	}
}
