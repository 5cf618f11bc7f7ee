package cli

import (
	"context"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func (a *app) version() *cobra.Command {
	return command("version", "Print the version", func(context.Context, []string) error {
		build := struct {
			Version string `json:"version"`
			Go      string `json:"go"`
		}{"(devel)", runtime.Version()}
		if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
			build.Version = info.Main.Version
		}
		return a.showf(build, "countersign %s, built with %s", build.Version, build.Go)
	})
}
