package cli

import (
	"context"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/countersign-gate/countersign/internal/app/demo"
)

func (a *app) demo() *cobra.Command {
	var listen string
	cmd := command("demo", "Try it out, with a sample shop, mailbox and agents", func(ctx context.Context, _ []string) error {
		ctx, release := interruptible(ctx)
		defer release()
		log := slog.New(slog.NewTextHandler(a.stderr.file, &slog.HandlerOptions{Level: slog.LevelError}))
		return demo.Run(ctx, listen, log, func(link string) {
			_ = a.show(struct {
				Link string `json:"link"`
			}{link}, func(p *printer) {
				p.linef("The demo is running. This link signs you in:\n\n  %s\n\nCtrl-C ends it, and nothing is kept.", link)
			})
		})
	})
	cmd.Flags().StringVar(&listen, "listen", defaultListen, "the `HOST:PORT` to listen on")
	bindFlagsToEnv(cmd)
	return cmd
}
