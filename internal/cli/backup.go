package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/countersign-gate/countersign/internal/store"
)

// databaseFlag gives a command that works on the database itself the server's --db.
func databaseFlag(cmd *cobra.Command, location *string) {
	cmd.Flags().StringVar(location, "db", "countersign.db", "the database: a SQLite `FILE`, or a postgres:// URL")
}

func (a *app) backup() *cobra.Command {
	var location string
	cmd := command("backup FILE", "Copy a SQLite database, while the server runs", func(ctx context.Context, args []string) error {
		ctx, release := interruptible(ctx)
		defer release()
		if err := store.Backup(ctx, location, args[0]); err != nil {
			return err
		}
		return a.showf(nothing{}, "Wrote %s. To use it: %s", args[0], shell("countersign", "restore", args[0]))
	})
	databaseFlag(cmd, &location)
	giveTwins(cmd)
	return cmd
}

func (a *app) restore() *cobra.Command {
	var (
		location string
		inPlace  bool
		cmd      *cobra.Command
	)
	cmd = command("restore [FILE]", "Make a backup safe to serve", func(ctx context.Context, args []string) error {
		if inPlace == (len(args) == 1) {
			return misuse(cmd, "give a backup FILE, or --in-place for a database that you have restored by other means")
		}
		ctx, release := interruptible(ctx)
		defer release()
		restored, err := store.Restore(ctx, append(args, "")[0], location, store.Options{Now: time.Now})
		if err != nil {
			return err
		}
		return a.show(restored, func(p *printer) {
			for _, r := range restored {
				p.linef("%s: the kill switch is on, and %s marked unknown.", r.Workspace, count(r.Unknown, "unfinished action"))
			}
			p.linef("Start the server, sign in again, check each of them with `countersign dead-letter`, then `countersign stop --lift`.")
			p.linef("Idempotency keys that were first used after the backup are forgotten.")
		})
	})
	cmd.Long = "Copy a backup to --db, which must not exist yet. Turn the kill switch on, and mark every unfinished action\n" +
		"unknown, since it may have run after the backup."
	databaseFlag(cmd, &location)
	giveTwins(cmd)
	cmd.Flags().BoolVar(&inPlace, "in-place", false, "copy nothing, and work on --db itself, with every server stopped")
	return cmd
}
