package main

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"mirrord/config"
	"mirrord/mirror"
)

func newOffsets() *cobra.Command {
	var q mirror.Query
	translate := newTool("translate", "Print the target offset for a source offset, from the target alone",
		func(cmd *cobra.Command, cfg *config.Config) error {
			if slices.Min(q.Offsets) < 0 || q.Partition < 0 {
				return errors.New("--partition and --offset cannot be negative")
			}
			all, err := mirror.Translate(cmd.Context(), cfg, q)
			if err != nil {
				return cannotTell(err)
			}
			return output(cmd, all, func(w io.Writer) {
				for _, t := range all {
					fmt.Fprintln(w, t.TargetOffset)
					if t.Shortfall > 0 {
						cmd.PrintErrf("%d is the end of what was delivered, which is %d source offsets short of %d\n", t.TargetOffset, t.Shortfall, t.SourceOffset)
					}
				}
			})
		})
	flags := translate.Flags()
	flags.StringVar(&q.Topic, "topic", "", "the topic's `NAME` on the source")
	flags.Int32Var(&q.Partition, "partition", 0, "the partition's `NUMBER`")
	flags.Int64SliceVar(&q.Offsets, "offset", nil, "the source `OFFSET`, or several with commas between")
	flags.StringVar(&q.From, "from", "", "the source's `NAME` or cluster id, if several have the topic")
	flags.StringVar(&q.To, "to", "", "the target's `NAME`, if there are several")
	flags.StringVar(&q.TargetTopic, "target-topic", "", "the topic's `NAME` on the target, if it has several")
	require(translate, "topic", "partition", "offset")
	return newGroup("offsets", "Work with the offset map", translate)
}

// cannotTell is the outcome of a question that was well put and has no sure answer.
func cannotTell(err error) error {
	if errors.Is(err, mirror.ErrAmbiguous) {
		return err
	}
	return exitWith(exitCannotTell, fmt.Errorf("cannot tell: %w", err))
}
