package main

import (
	"cmp"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

type build struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

// version is set by the linker for a release.
var version string

// buildInfo takes the release's version, or the one that the Go tool stamps from the repository.
func buildInfo() build {
	b := build{Version: "(devel)", Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		b.Version = info.Main.Version
	}
	b.Version = cmp.Or(version, b.Version)
	return b
}

func newVersion() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version", Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		b := buildInfo()
		return output(cmd, b, func(w io.Writer) { fmt.Fprintf(w, "mirrord %s (%s, %s)\n", b.Version, b.Go, b.Platform) })
	}}
	cmd.Flags().Bool("json", false, "print JSON")
	return cmd
}
