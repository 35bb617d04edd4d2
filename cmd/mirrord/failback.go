package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"

	"github.com/spf13/cobra"

	"mirrord/config"
	"mirrord/internal/status"
	"mirrord/mirror"
)

func newFailback() *cobra.Command {
	var opt mirror.FailbackOptions
	cmd := newTool("failback", "Copy promoted topics back, move the consumer groups back and restore the mirror", func(cmd *cobra.Command, cfg *config.Config) error {
		if !slices.Contains([]mirror.StrandedPolicy{"", mirror.DeliverStranded, mirror.ExportStranded, mirror.DiscardStranded}, opt.Stranded) {
			return fmt.Errorf("--stranded: %q is not deliver, export or discard", opt.Stranded)
		} else if (opt.Stranded == mirror.ExportStranded) != (opt.ExportFile != "") {
			return errors.New("--stranded export and --export-file go together")
		}

		opt.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
		out, failure := mirror.Failback(cmd.Context(), cfg, opt)
		if failure != nil && out.Stranded == nil {
			return cannotTell(failure)
		}

		if err := output(cmd, out, func(w io.Writer) { printFailback(w, out) }); err != nil || failure != nil {
			return cmp.Or(err, cannotTell(failure))
		}
		if slices.ContainsFunc(out.Groups, func(g status.Group) bool { return g.Exception() != "" }) {
			return exitWith(exitNo, errors.New("the mirror is restored, but some consumer groups' offsets were not moved back; the NOTE column says why"))
		}

		return nil
	})
	addScopeFlags(cmd, &opt.Scope)
	cmd.Flags().StringVar((*string)(&opt.Stranded), "stranded", "", "what to do with records that never left the old source: deliver, export or discard")
	cmd.Flags().StringVar(&opt.ExportFile, "export-file", "", "the `FILE` that stranded records are added to, as JSON lines")
	cmd.Flags().BoolVar(&opt.KeepPromoted, "keep-promoted", false, "only copy back, while applications still run on the target")
	cmd.Flags().BoolVar(&opt.DryRun, "dry-run", false, "list the stranded records, and change nothing")
	return cmd
}

func printFailback(w io.Writer, out status.Failback) {
	if len(out.Stranded) == 0 {
		fmt.Fprintln(w, "No topic is promoted, so there is nothing to fail back.")
		return
	}

	fmt.Fprintln(w, "TOPIC\tPARTITION\tSTRANDED RECORDS\tFROM OFFSET\tBEFORE OFFSET")
	for _, s := range out.Stranded {
		fmt.Fprintf(w, "%s\t%d\t%d\t%d\t%d\n", printable(s.Topic), s.Partition, s.Records, s.From, s.To)
	}

	fmt.Fprintf(w, "\n%d records were copied back.\n", out.CopiedBack)
	if out.Restored {
		fmt.Fprint(w, "The forward mirror is restored.\n\n")
		printGroups(w, out.Groups...)
	}
}
