package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/countersign-gate/countersign/internal/app/apiclient"
	"github.com/countersign-gate/countersign/internal/base/safetext"
	"github.com/countersign-gate/countersign/internal/record/signer"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
	"github.com/countersign-gate/countersign/internal/record/store"
)

const defaultDB = "countersign.db"

// databaseFlag gives the server's --db to a command that works on the database itself.
func databaseFlag(cmd *cobra.Command, location *string) {
	cmd.Flags().StringVar(location, "db", defaultDB, "the database: a SQLite `FILE`, or a postgres:// URL")
}

func keyFlag(cmd *cobra.Command, path *string) {
	cmd.Flags().StringVar(path, "trail-key", "", "the `FILE` of the key that signs the trail; by default, beside a SQLite file")
}

const newOriginAdvice = "The trail's heads have a new origin: give your auditors its key, from `countersign trail key`."

// withDatabase does a short job on a database that a server may be using.
func withDatabase(ctx context.Context, location string, job func(*store.Store) error) error {
	if _, err := os.Stat(location); err != nil && !sqldb.IsPostgres(location) {
		return fmt.Errorf("%w\nrun this where the server's database is, or give --db", err)
	}
	s, err := store.Open(ctx, location, store.Options{Now: time.Now, Alongside: true})
	if err != nil {
		return err
	}
	return errors.Join(job(s), s.Close())
}

func (a *app) rekey() *cobra.Command {
	var where signer.Location
	cmd := command("rekey", "Sign under a new origin, with a new key if the old one is lost", func(ctx context.Context, _ []string) error {
		var restored []store.Restored
		if err := withDatabase(ctx, where.DB, func(s *store.Store) (err error) {
			restored, err = signer.Rekey(ctx, s, where)
			return err
		}); err != nil {
			return err
		}
		for _, r := range restored {
			a.stderr.linef("%s had gone back in time, and was restored first: confirm its people by the link from `countersign restore --link`.", r.Workspace)
		}
		return a.showf(apiclient.NoContent{}, "%s", newOriginAdvice)
	})
	databaseFlag(cmd, &where.DB)
	keyFlag(cmd, &where.Key)
	bindFlagsToEnv(cmd)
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
		return a.showf(apiclient.NoContent{}, "Wrote %s. To use it: %s", args[0], safetext.Shell("countersign", "restore", args[0]))
	})
	databaseFlag(cmd, &location)
	bindFlagsToEnv(cmd)
	return cmd
}
