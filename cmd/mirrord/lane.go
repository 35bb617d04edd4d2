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

func newLane() *cobra.Command {
	return newGroup("lane", "Change the delivery of partitions in the running daemon; a lane is one partition to one target",
		newLaneAction(control.Pause, "Stop delivering, also across restarts; fetching continues"),
		newLaneAction(control.Resume, "Resume partitions that were paused, or that on_loss halted"),
		newLaneAction(control.Skip, "Skip the record that blocks a partition, keep it in a file and record it as lost"),
		newLaneAction(control.Reseed, "Fill a rebuilt target again, from the earliest record there is"),
		newLaneAction(control.Acknowledge, "Take recorded losses and repeats out of the headline; they stay listed"),
		newForget())
}

func newLaneAction(action control.Action, short string) *cobra.Command {
	c := control.LaneCommand{Action: action}
	var offset int64
	cmd := newTool(string(action), short, func(cmd *cobra.Command, cfg *config.Config) error {
		c.Selection, c.Offset = selection(cmd), optional(cmd, "offset", offset)
		outcomes, err := control.Lanes.Call(cmd.Context(), cfg.Spool.Dir, c)
		if err != nil {
			return exitWith(exitCannotTell, err)
		}

		if len(outcomes) == 0 {
			return exitWith(exitNo, errors.New("no partition matches; give the topic's name on the source"))
		}
		if err := output(cmd, outcomes, func(w io.Writer) { printOutcomes(w, c, outcomes) }); err != nil {
			return err
		}

		if slices.ContainsFunc(outcomes, func(o control.LaneOutcome) bool { return o.Error != "" }) {
			return exitWith(exitNo, fmt.Errorf("%s failed on some partitions", action))
		}
		return nil
	})

	flags := cmd.Flags()
	addSelectionFlags(cmd)
	flags.StringVar(&c.Target, "to", "", "only this target, by `NAME`")
	flags.BoolVar(&c.DryRun, "dry-run", false, "list what would change")
	if action == control.Skip {
		flags.Int64Var(&offset, "offset", 0, "the source `OFFSET` that mirrord status names")
		require(cmd, "topic", "partition", "offset")
	}

	return cmd
}

func printOutcomes(w io.Writer, c control.LaneCommand, outcomes []control.LaneOutcome) {
	fmt.Fprintln(w, "SOURCE\tTARGET\tTOPIC\tPARTITION\tWAS\tRESULT")
	for _, o := range outcomes {
		result := "done"
		switch {
		case o.Error != "":
			result = "failed: " + printable(o.Error)
		case !o.Applies:
			result = "nothing to " + string(c.Action)
		case c.DryRun:
			result = "would " + string(c.Action)
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%d\t%s\t%s\n", o.Lane.Source, o.Lane.Target, o.Lane.Topic, o.Lane.Partition, o.Lane.State, result)
	}

	if c.Action != control.Acknowledge {
		return
	}
	for _, o := range outcomes {
		for _, loss := range o.Lane.Unacknowledged() {
			fmt.Fprintln(w, printable(o.Lane.Describe(loss)))
		}
	}
}
