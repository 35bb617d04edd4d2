package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"mirrord/config"
	"mirrord/internal/status"
	"mirrord/mirror"
)

func newFailover() *cobra.Command {
	var opt mirror.FailoverOptions
	var noWait bool
	cmd := newTool("failover", "Promote the target's topics and move the consumer groups to them, from the target alone", func(cmd *cobra.Command, cfg *config.Config) error {
		if noWait {
			opt.Wait = 0
		}

		var done func()
		opt.Progress, done = showProgress(cmd, "partitions drained")
		out, err := mirror.Failover(cmd.Context(), cfg, opt)
		done()
		if err != nil {
			return cannotTell(err)
		}

		if err := output(cmd, out, func(w io.Writer) { printFailover(w, out, opt.DryRun) }); err != nil {
			return err
		}
		if slices.ContainsFunc(out.Partitions, func(b status.Boundary) bool { return b.Error != "" }) ||
			slices.ContainsFunc(out.Groups, func(g status.Group) bool { return g.Exception() != "" }) {
			return exitWith(exitNo, errors.New("some partitions were not promoted, or some consumer groups' offsets were not moved; fix the cause and run this again"))
		}

		return nil
	})
	addScopeFlags(cmd, &opt.Scope)
	cmd.Flags().StringVar(&opt.Group, "group", "", "only this group, by `NAME`, and the topics that it reads")
	cmd.Flags().DurationVar(&opt.Wait, "timeout", 5*time.Minute, "how long a running daemon may take to drain its spool, as a `DURATION`")
	cmd.Flags().BoolVar(&noWait, "no-wait", false, "do not let a running daemon drain its spool")
	cmd.Flags().BoolVar(&opt.DryRun, "dry-run", false, "show the outcome, and change nothing")
	return cmd
}

func printFailover(w io.Writer, out status.Failover, dryRun bool) {
	if dryRun {
		fmt.Fprintln(w, "This is a dry run, and nothing was changed.")
	}

	fmt.Fprintln(w, "TOPIC\tPARTITION\tSOURCE BOUNDARY\tTARGET BOUNDARY\tNOTHING KNOWN AFTER\tMISSING")
	for _, b := range out.Partitions {
		fmt.Fprintf(w, "%s\t%d\t", printable(b.TargetTopic), b.Partition)
		if b.Error != "" {
			fmt.Fprintf(w, "-\t-\t-\tfailed: %s\n", printable(b.Error))
			continue
		}
		known, missing := "unknown", []string{}
		if b.KnownUntil != nil {
			known = formatMillis(b.KnownUntil.UnixMilli())
		}
		for _, r := range b.Missing {
			missing = append(missing, printable(fmt.Sprintf("%d-%d (%s)", r.From, r.To-1, r.Reason)))
		}
		fmt.Fprintf(w, "%d\t%d\t%s\t%s\n", b.SourceOffset, b.TargetOffset, known, cmp.Or(strings.Join(missing, ", "), "none known"))
	}

	fmt.Fprintln(w)
	printGroups(w, out.Groups...)
}

func printGroups(w io.Writer, groups ...status.Group) {
	offset := func(known *int64) string {
		if known == nil {
			return "-"
		}
		return fmt.Sprint(*known)
	}

	fmt.Fprintln(w, "GROUP\tTOPIC\tPARTITION\tON THE SOURCE\tON THE TARGET\tTRANSLATED\tNOTE")
	for _, g := range groups {
		for _, c := range g.Commits {
			note := "exact"
			switch why := cmp.Or(g.LeftAlone, c.LeftAlone); {
			case why != "":
				note = "not moved: " + why
			case c.Was != nil && *c.Was > *c.TargetOffset:
				note = "kept: it has read further on the target"
			case c.Inexact:
				note = "it may read some records again"
			case c.Shortfall > 0:
				note = fmt.Sprintf("it had read %d offsets past what was delivered", c.Shortfall)
			}
			fmt.Fprintf(w, "%s\t%s\t%d\t%d\t%s\t%s\t%s\n", strings.Trim(fmt.Sprintf("%q", g.Group), `"`), printable(c.TargetTopic), c.Partition,
				c.SourceOffset, offset(c.Was), offset(c.TargetOffset), printable(note))
		}
	}
}
