package cli

import (
	"context"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/countersign-gate/countersign/internal/app/server"
)

func (a *app) version() *cobra.Command {
	return command("version", "Print the version", func(context.Context, []string) error {
		build := struct {
			Version string `json:"version"`
			Go      string `json:"go"`
		}{server.Version(), runtime.Version()}
		return a.showf(build, "countersign %s, built with %s", build.Version, build.Go)
	})
}
