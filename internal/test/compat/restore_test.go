package compat_test

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestTheFirstReleasesDefaultKeyIsFoundHoweverTheDatabaseIsNamed(t *testing.T) {
	onFirstRelease(t, func(t *testing.T, r upgrade) {
		released, home := filepath.Dir(r.TrailKey), t.TempDir()
		t.Setenv("HOME", home)
		t.Setenv("XDG_CONFIG_HOME", home)
		config, err := os.UserConfigDir()
		Must(t, err)
		key, spellings := filepath.Join(config, "countersign", "trail-0123456789ab.key"), []string{r.DB, strings.Replace(r.DB, "postgres://", "postgresql://", 1)}
		if !sqldb.IsPostgres(r.DB) {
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
		if sqldb.IsPostgres(r.DB) {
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

func TestAnUpgradeCanBeTriedAgainAfterGoingBack(t *testing.T) {
	onFirstRelease(t, func(t *testing.T, r upgrade) {
		r.start().Expect(action.Succeeded, "rule.trial", "notes.create", `{"text":"x"}`)
		r.Owner.NewToken(`["read"]`)
		r.Owner.Get("/v1/trail/head").Want(200)
		r.Stop()
		location := SQLite(t)
		if sqldb.IsPostgres(r.DB) {
			location = Postgres(t)
		}
		again, m := firstRelease(t, location)
		again.TrailKey = r.TrailKey
		again.SQL(`UPDATE settings SET value = '` + laterEra(t, r.TrailKey) + `' WHERE name = 'era'`)
		again.Node = again.Run(again.Config())
		again.Client(m.Session).Get("/v1/requests").Want(200, m.Refund)
	})
}

// laterEra names an era as the first release's restore did.
func laterEra(t *testing.T, keyPath string) string {
	block, _ := pem.Decode([]byte(read(t, keyPath)))
	parsed, err := x509.ParsePKCS8PrivateKey(block.Bytes)
	Must(t, err)
	key := parsed.(ed25519.PrivateKey)
	name, mac := sha256.Sum256(key.Public().(ed25519.PublicKey)), hmac.New(sha256.New, key.Seed())
	mac.Write([]byte("era 1"))
	return fmt.Sprintf("%x.1.%x", name[:6], mac.Sum(nil)[:12])
}
