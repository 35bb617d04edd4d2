package main

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"mirrord/config"
	"mirrord/mirror"
)

func newWait() *cobra.Command {
	var scope mirror.Scope
	var timeout time.Duration
	cmd := newTool("wait", "Wait until the target has all that the source holds now", func(cmd *cobra.Command, cfg *config.Config) error {
		progress, done := showProgress(cmd, "partitions")
		lanes, err := mirror.Wait(cmd.Context(), cfg, scope, timeout, progress)
		done()
		if err != nil {
			return cannotTell(err)
		}
		if err := printCaveats(cmd, cfg, scope); err != nil {
			return err
		}

		return output(cmd, map[string]int{"delivered_lanes": lanes}, func(w io.Writer) { fmt.Fprintf(w, "all %d lanes are delivered\n", lanes) })
	})
	addScopeFlags(cmd, &scope)
	cmd.Flags().DurationVar(&timeout, "timeout", 5*time.Minute, "give up after this `DURATION`")
	return cmd
}
