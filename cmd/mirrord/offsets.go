package main

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"mirrord/config"
	"mirrord/internal/status"
	"mirrord/mirror"
)

func newOffsets() *cobra.Command {
	var q mirror.Query
	var group string
	translate := newTool("translate", "Print the target offset for a source offset, from the target alone",
		func(cmd *cobra.Command, cfg *config.Config) error {
			if group != "" {
				return translateGroup(cmd, cfg, q.Scope, group)
			}
			return translateOffsets(cmd, cfg, q)
		})
	addScopeFlags(translate, &q.Scope)
	flags := translate.Flags()
	flags.Int32Var(&q.Partition, "partition", 0, "the partition's `NUMBER`")
	flags.Int64SliceVar(&q.Offsets, "offset", nil, "the source `OFFSET`, or several with commas between")
	flags.StringVar(&q.TargetTopic, "target-topic", "", "the topic's `NAME` on the target, if it has several")
	flags.BoolVar(&q.Reverse, "reverse", false, "print the source offset for a target offset")
	flags.StringVar(&group, "group", "", "translate the saved offsets of the consumer group with this `NAME`")
	for _, flag := range []string{"offset", "partition", "reverse", "target-topic"} {
		translate.MarkFlagsMutuallyExclusive("group", flag)
	}

	return newGroup("offsets", "Work with the offset map", translate)
}

func translateOffsets(cmd *cobra.Command, cfg *config.Config, q mirror.Query) error {
	if q.Topic == "" || !cmd.Flags().Changed("partition") || len(q.Offsets) == 0 {
		return errors.New("give --topic, --partition and --offset, or --group")
	} else if slices.Min(q.Offsets) < 0 || q.Partition < 0 {
		return errors.New("--partition and --offset cannot be negative")
	}

	all, err := mirror.Translate(cmd.Context(), cfg, q)
	if err != nil {
		return cannotTell(err)
	}

	return output(cmd, all, func(w io.Writer) {
		for _, t := range all {
			switch {
			case q.Reverse:
				fmt.Fprintln(w, t.SourceOffset)
			case t.TargetPartition != nil:
				fmt.Fprintf(w, "%d:%d\n", *t.TargetPartition, t.TargetOffset)
			default:
				fmt.Fprintln(w, t.TargetOffset)
				if t.Shortfall > 0 {
					cmd.PrintErrf("%d is the end of what was delivered, which is %d source offsets short of %d\n", t.TargetOffset, t.Shortfall, t.SourceOffset)
				}
			}
		}
	})
}

func translateGroup(cmd *cobra.Command, cfg *config.Config, scope mirror.Scope, group string) error {
	g, err := mirror.TranslateGroup(cmd.Context(), cfg, scope, group)
	if err != nil {
		return cannotTell(err)
	}
	err = output(cmd, g, func(w io.Writer) { printGroups(w, g) })
	if err == nil && slices.ContainsFunc(g.Commits, func(c status.Commit) bool { return c.TargetOffset == nil }) {
		return cannotTell(errors.New("some committed offsets have no exact translation"))
	}
	return err
}

// cannotTell gives the error of a question its exit code: that of usage if it was
// not well put, no if the work is not finished, and otherwise cannot tell.
func cannotTell(err error) error {
	switch {
	case err == nil || errors.Is(err, mirror.ErrAmbiguous):
		return err
	case errors.Is(err, mirror.ErrBehind), errors.Is(err, mirror.ErrUnfinished), errors.Is(err, mirror.ErrBroken):
		return exitWith(exitNo, err)
	}
	return exitWith(exitCannotTell, fmt.Errorf("cannot tell: %w", err))
}
