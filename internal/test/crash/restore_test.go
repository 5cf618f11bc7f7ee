//go:build linux

package crash_test

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

var confirmationCode = regexp.MustCompile(`csc_\w+`)

func run(cmd *exec.Cmd) string {
	output, _ := cmd.CombinedOutput()
	return fmt.Sprintf("exit %d: %s", cmd.ProcessState.ExitCode(), strings.TrimSpace(string(output)))
}

func filesIn(t *testing.T, folder string) string {
	t.Helper()
	entries, err := os.ReadDir(folder)
	Must(t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return strings.Join(names, " ")
}

// snapshot copies a database that no server is using, as its administrator would, and returns what puts it back.
func snapshot(t *testing.T, location string) (putBack func()) {
	t.Helper()
	saved := t.TempDir()
	if !sqldb.IsPostgres(location) {
		folder := filepath.Dir(location)
		Must(t, os.CopyFS(saved, os.DirFS(folder)))
		return func() {
			Must(t, os.RemoveAll(folder))
			Must(t, os.CopyFS(folder, os.DirFS(saved)))
		}
	}
	Needs(t, "pg_dump", "install PostgreSQL's client programs")
	u, err := url.Parse(location)
	Must(t, err)
	server, dump := os.Getenv("COUNTERSIGN_TEST_POSTGRES"), filepath.Join(saved, "dump")
	Contains(t, run(exec.Command("pg_dump", "--format", "custom", "--file", dump, "--schema", u.Query().Get("search_path"), server)), "exit 0")
	return func() { Contains(t, run(exec.Command("pg_restore", "--clean", "--dbname", server, dump)), "exit 0") }
}

func TestASnapshotAfterACrashInTheMiddleOfACall(t *testing.T) {
	OnBoth(t, func(t *testing.T, location string) {
		w := NewOn(t, location)
		node := launch(w, "30s")
		agent := node.signIn().Delegate("trusted")
		w.Shop.Next("/refunds", Respond(503, "", "Retry-After", "2"), func(_ http.ResponseWriter, _ *http.Request) { node.signal(syscall.SIGKILL) })
		id, owner := agent.Propose("payments.refund", `{"order_id":"A-1","amount":1999}`).TraceID, node.signIn()
		owner.Approve(id)
		Eventually(t, "the first try", func() bool { return strings.HasSuffix(owner.Story(id), "attempt.failed") })
		node.kill()
		putBack := snapshot(t, location)
		node.start()
		Eventually(t, "the refund is paid", func() bool { return len(w.Shop.Calls("/refunds")) == 2 })
		node.kill()
		putBack()

		node.start()
		var code string
		for code == "" {
			line, err := node.stdout.ReadString('\n')
			Must(t, err)
			code = confirmationCode.FindString(line)
		}
		agent.At(node.url()).Get("/v1/actions/" + id).Want(401)
		NewClient(t, node.url(), "").Confirm(code)[0].Get("/v1/dead-letter").Want(200, id, string(action.Unknown))
		Equal(t, "calls for the refund", len(w.Shop.Calls("/refunds")), 2)
	})
}

func TestARestoreInPlaceWaitsForEveryNodeToStop(t *testing.T) {
	OnBoth(t, func(t *testing.T, location string) {
		w := NewOn(t, location)
		node := launch(w, "30s")
		owner, restore := node.signIn(), []string{"restore", "--in-place", "--db", location, "--trail-key", w.TrailKey}
		Contains(t, run(exec.Command(binary, restore...)), "exit 2", "Countersign server is using")
		owner.Get("/v1/people").Want(200)
		node.kill()
		Contains(t, run(exec.Command(binary, restore...)), "exit 0", "/confirm?code=csc_")
	})
}

func TestALiveDatabaseIsRefusedUnderAHardLink(t *testing.T) {
	t.Parallel()
	w := NewOn(t, SQLite(t))
	node, link := launch(w, "30s"), SQLite(t)
	Must(t, os.Link(w.DB, link))
	for _, args := range [][]string{{"serve", "--listen", "127.0.0.1:0"}, {"restore", "--in-place"}, {"backup", SQLite(t)}, {"recover", OwnerEmail}} {
		Contains(t, run(exec.CommandContext(t.Context(), binary, append(args, "--db", link)...)), "exit 2", "under another name")
	}
	Contains(t, run(exec.Command(binary, "backup", SQLite(t), "--db", w.DB)), "exit 0")

	// A link that nobody uses, as some backup tools leave, is no obstacle.
	node.kill()
	node.start()
	node.signIn()
}

func TestAKilledBackupLeavesNothing(t *testing.T) {
	t.Parallel()
	w, folder := NewOn(t, SQLite(t)), t.TempDir()
	launch(w, "30s").kill()
	w.SQL(`WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 20000)
		INSERT INTO payloads (workspace, seq, body) SELECT 'bulk', i, hex(zeroblob(2000)) FROM n`)
	args := []string{"backup", filepath.Join(folder, "monday.db"), "--db", w.DB}
	backup := exec.Command(binary, args...)
	Must(t, backup.Start())
	Eventually(t, "the backup has written payloads", func() bool {
		open, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", backup.Process.Pid))
		for _, descriptor := range open {
			name, _ := os.Readlink(descriptor)
			if info, err := os.Stat(descriptor); err == nil && strings.HasPrefix(name, folder) && info.Size() > 1<<20 {
				return true
			}
		}
		return false
	})
	Must(t, backup.Process.Kill())
	Contains(t, fmt.Sprint(backup.Wait()), "killed")
	Equal(t, "what is left", filesIn(t, folder), "")

	firstRelease := filepath.Join(folder, ".countersign-123456")
	Must(t, os.Mkdir(firstRelease, 0o700))
	Must(t, os.WriteFile(filepath.Join(firstRelease, "copy.db"), nil, 0o600))
	Contains(t, run(exec.Command(binary, args...)), "exit 0")
	Equal(t, "after a whole one", filesIn(t, folder), "monday.db")
	whole := &World{T: t, DB: args[1]}
	const schema = `SELECT name, sql FROM sqlite_master ORDER BY name`
	Equal(t, "its schema", fmt.Sprint(whole.Values(schema)), fmt.Sprint(w.Values(schema)))
	Equal(t, "its rows", fmt.Sprint(whole.Values(`SELECT COUNT(*) FROM payloads`), whole.Values(`PRAGMA integrity_check`)), "[20000] [ok]")
}
