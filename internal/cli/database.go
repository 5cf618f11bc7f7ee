package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/countersign-gate/countersign/internal/notary"
	"github.com/countersign-gate/countersign/internal/store"
	"github.com/countersign-gate/countersign/internal/visible"
)

// databaseFlag gives a command that works on the database itself the server's --db.
const defaultDB = "countersign.db"

func databaseFlag(cmd *cobra.Command, location *string) {
	cmd.Flags().StringVar(location, "db", defaultDB, "the database: a SQLite `FILE`, or a postgres:// URL")
}

func keyFlag(cmd *cobra.Command, path *string) {
	cmd.Flags().StringVar(path, "trail-key", "", "the `FILE` of the key that signs the trail; by default, beside a SQLite file")
}

const newOriginAdvice = "The trail's heads have a new origin: give your auditors its key, from `countersign trail key`."

// alongside does a short job on a database that a server may be using.
func alongside(ctx context.Context, location string, job func(*store.Store) error) error {
	if _, err := os.Stat(location); err != nil && !store.IsPostgres(location) {
		return fmt.Errorf("%w\nrun this where the server's database is, or give --db", err)
	}
	s, err := store.Open(ctx, location, store.Options{Now: time.Now, Alongside: true})
	if err != nil {
		return err
	}
	return errors.Join(job(s), s.Close())
}

func (a *app) rekey() *cobra.Command {
	var location, key string
	cmd := command("rekey", "Sign under a new origin, with a new key if the old one is lost", func(ctx context.Context, _ []string) error {
		if err := alongside(ctx, location, func(s *store.Store) error { return notary.Rekey(ctx, s, cmp.Or(key, notary.DefaultKeyPath(location))) }); err != nil {
			return err
		}
		return a.showf(nothing{}, "%s", newOriginAdvice)
	})
	databaseFlag(cmd, &location)
	keyFlag(cmd, &key)
	giveTwins(cmd)
	return cmd
}

func (a *app) backup() *cobra.Command {
	var location string
	cmd := command("backup FILE", "Copy a SQLite database, while the server runs", func(ctx context.Context, args []string) error {
		ctx, release := interruptible(ctx)
		defer release()
		if err := store.Backup(ctx, location, args[0]); err != nil {
			return err
		}
		return a.showf(nothing{}, "Wrote %s. To use it: %s", args[0], visible.Shell("countersign", "restore", args[0]))
	})
	databaseFlag(cmd, &location)
	giveTwins(cmd)
	return cmd
}

func (a *app) restore() *cobra.Command {
	var (
		location, key string
		inPlace       bool
		cmd           *cobra.Command
	)
	cmd = command("restore [FILE]", "Make a backup safe to serve", func(ctx context.Context, args []string) error {
		if inPlace == (len(args) == 1) {
			return misuse(cmd, "give a backup FILE, or --in-place for a database that you have restored by other means")
		}
		ctx, release := interruptible(ctx)
		defer release()
		restored, err := store.Restore(ctx, append(args, "")[0], location, store.Options{Now: time.Now}, func(s *store.Store) error {
			return notary.Rekey(ctx, s, cmp.Or(key, notary.DefaultKeyPath(location)))
		})
		if err != nil {
			return err
		}
		return a.show(restored, func(p *printer) {
			for _, r := range restored {
				p.linef("%s: the kill switch is on, and %s marked unknown.", r.Workspace, count(r.Unknown, "unfinished action"))
			}
			p.linef("Start the server, sign in again, check each of them with `countersign dead-letter`, then `countersign stop --lift`.")
			p.linef("Idempotency keys that were first used after the backup are forgotten.")
			p.linef("%s", newOriginAdvice)
		})
	})
	cmd.Long = "Copy a backup to --db, which must not exist yet. Turn the kill switch on, and mark every unfinished action\n" +
		"unknown, since it may have run after the backup."
	databaseFlag(cmd, &location)
	keyFlag(cmd, &key)
	giveTwins(cmd)
	cmd.Flags().BoolVar(&inPlace, "in-place", false, "copy nothing, and work on --db itself, with every server stopped")
	return cmd
}
