// Package compat_test holds this version to every release in testdata: what they stored opens whole, and what they
// offered is still there, or has its upgrade step. A release's folder never changes.
package compat_test

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/countersign-gate/countersign/internal/app/cli"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

var newRelease = flag.String("release", "", "record this version as testdata/`NAME`")

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"countersign": func() { os.Exit(cli.Main()) }})
}

func TestRecordARelease(t *testing.T) {
	if *newRelease == "" {
		t.Skip("runs only with -release NAME")
	}
	folder := filepath.Join("testdata", *newRelease)
	Must(t, os.Mkdir(folder, 0o755))
	Must(t, os.CopyFS(filepath.Join(folder, "workspace"), os.DirFS("workspace")))
	recordSurface(t, folder)
	recordSQLite(t, filepath.Join(folder, "sqlite"))
	recordPostgres(t, filepath.Join(folder, "postgres"))
}

func eachRelease(t *testing.T, test func(t *testing.T, folder string)) {
	t.Parallel()
	folders, err := filepath.Glob("testdata/v*")
	Must(t, err)
	Equal(t, "there is a release", len(folders) > 0, true)
	for _, folder := range folders {
		t.Run(filepath.Base(folder), func(t *testing.T) { test(t, folder) })
	}
}

func TestReleasedWorkspaceFilesGiveTheSameVerdicts(t *testing.T) {
	Contains(t, countersign(t, "test", "workspace"), " 0 failed")
	eachRelease(t, func(t *testing.T, folder string) {
		Contains(t, countersign(t, "test", filepath.Join(folder, "workspace")), " 0 failed")
	})
}

func TestReleasedTrailsVerify(t *testing.T) {
	eachRelease(t, func(t *testing.T, folder string) {
		at := func(name string) string { return filepath.Join(folder, "sqlite", name) }
		Contains(t, countersign(t, "trail", "verify", at("trail.jsonl"), "--head", at("head.txt"), "--key", at("key.txt"), "--json"), `"ok": true`)
		Contains(t, countersign(t, "trail", "verify", at("receipt.json"), "--key", at("key.txt")), "payments.refund")
	})
}

// countersign runs a command that must exit with 0.
func countersign(t *testing.T, args ...string) string {
	t.Helper()
	output, err := exec.Command("countersign", args...).CombinedOutput()
	if err != nil {
		t.Fatalf("countersign %q: %v\n%s", args, err, output)
	}
	return string(output)
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	Must(t, err)
	return string(text)
}

func write(t *testing.T, text string, path ...string) {
	t.Helper()
	Must(t, os.WriteFile(filepath.Join(path...), []byte(text), 0o644))
}
