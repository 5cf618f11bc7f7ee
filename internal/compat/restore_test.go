package compat_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/store"
	. "github.com/countersign-gate/countersign/internal/testbed"
)

func TestTheFirstReleasesDefaultKeyIsFoundHoweverTheDatabaseIsNamed(t *testing.T) {
	onFirstRelease(t, func(t *testing.T, r upgrade) {
		released, home := filepath.Dir(r.TrailKey), t.TempDir()
		t.Setenv("HOME", home)
		t.Setenv("XDG_CONFIG_HOME", home)
		config, err := os.UserConfigDir()
		Must(t, err)
		key, spellings := filepath.Join(config, "countersign", "trail-0123456789ab.key"), []string{r.DB, strings.Replace(r.DB, "postgres://", "postgresql://", 1)}
		if !store.IsPostgres(r.DB) {
			near, far := filepath.Join(filepath.Dir(r.DB), "link.db"), SQLite(t)
			Must(t, os.Symlink(r.DB, near))
			Must(t, os.Symlink(r.DB, far))
			key, spellings = near+".key", []string{near, r.DB, far}
		}
		Must(t, os.MkdirAll(filepath.Dir(key), 0o700))
		Must(t, os.Rename(r.TrailKey, key))
		Must(t, os.Rename(r.TrailKey+".heads", key+".heads"))
		r.TrailKey = ""
		for _, r.DB = range spellings {
			r.start()
			r.Owner.NewToken(`["read"]`)
			r.Owner.Get("/v1/trail/head").Want(200)
			Equal(t, "the key", r.Owner.Get("/v1/trail/key").Body, read(t, released, "key.txt"))
			r.Stop()
		}
	})
}

func TestTheFirstReleasesErasuresAreNoted(t *testing.T) {
	onFirstRelease(t, func(t *testing.T, r upgrade) {
		r.start()
		r.Stop()
		Contains(t, read(t, r.TrailKey+".heads", "acme.erased"), r.Values(`SELECT id FROM actions WHERE remains <> ''`)[0])
	})
}

func TestASnapshotOfTheFirstReleaseIsNoticed(t *testing.T) {
	onFirstRelease(t, func(t *testing.T, r upgrade) {
		// Two copies of the released database, of which the first has gone on.
		r.start()
		r.Owner.NewToken(`["read"]`)
		r.Stop()
		location := SQLite(t)
		if store.IsPostgres(r.DB) {
			location = Postgres(t)
		}
		snapshot, m := firstRelease(t, location)
		snapshot.TrailKey = r.TrailKey
		snapshot.Node = snapshot.Run(snapshot.Config())
		snapshot.Client(m.Session).Get("/v1/requests").Want(401)
		snapshot.ConfirmOwner()
		snapshot.Owner.Get("/v1/dead-letter").Want(200, m.Refund)
	})
}
