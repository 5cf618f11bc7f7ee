//go:build linux

package crash_test

import (
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/manage/audit"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

const note = `{"text":"called back"}`

func TestSIGTERMDrains(t *testing.T) {
	OnBoth(t, func(t *testing.T, location string) {
		w := NewOn(t, location)
		node := launch(w, "30s")
		agent := node.signIn().Delegate("trusted")
		stall, release := Stall(t)
		w.Shop.Next("/notes", stall)
		replies := make(chan Reply)
		go func() { replies <- agent.Send("?wait=60s", "k", "notes.create", note) }()
		Eventually(t, "the call arrives", func() bool { return len(w.Shop.Calls("/")) == 1 })

		node.signal(syscall.SIGTERM)
		Eventually(t, "it takes no more", func() bool { return agent.Get("/readyz").Status != 200 })
		release()
		id := As[action.Status]((<-replies).Want(200, "succeeded")).TraceID
		Must(t, node.cmd.Wait())
		node.start()
		agent.At(node.url()).Await(id, action.Succeeded)
	})
}

func TestSQLiteWithAFullDisk(t *testing.T) {
	t.Parallel()
	w := NewOn(t, SQLite(t))
	node := launch(w, "30s")
	owner := node.signIn()
	agent := owner.Delegate("trusted")
	stall, release := Stall(t)
	w.Shop.Next("/notes", stall)
	inFlight := As[action.Status](agent.Send("?wait=0s", "before", "notes.create", note)).TraceID
	Eventually(t, "the call arrives", func() bool { return len(w.Shop.Calls("/")) == 1 })
	// Past this size the kernel refuses the process's writes, as it does on a full disk.
	limit := func(bytes uint64) {
		Must(t, unix.Prlimit(node.cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, nil))
	}

	limit(4096)
	release()
	agent.Send("", "during", "notes.create", note).Want(503)
	owner.Get("/readyz").Want(503)
	Equal(t, "calls", len(w.Shop.Calls("/")), 1)

	limit(unix.RLIM_INFINITY)
	owner.Get("/readyz").Want(200)
	agent.Await(inFlight, action.Succeeded)
	agent.Send("", "during", "notes.create", note).Want(200, "succeeded", `"replayed":false`)
	Equal(t, "the chain verifies", As[audit.Verification](owner.Get("/v1/trail/verify")).OK, true)
}

func TestAFrozenNodeLosesItsLeaseAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	w := NewOn(t, Postgres(t))
	frozen := launch(w, "2s")
	agent := frozen.signIn().Delegate("trusted")
	stall, _ := Stall(t)
	w.Shop.Next("/notes", stall)
	id := As[action.Status](agent.Send("?wait=0s", "k", "notes.create", note)).TraceID
	Eventually(t, "the call arrives", func() bool { return len(w.Shop.Calls("/")) == 1 })
	frozen.signal(syscall.SIGSTOP)

	other := launch(w, "2s")
	agent.At(other.url()).Await(id, action.Unknown)
	frozen.signal(syscall.SIGCONT)
	frozen.signal(syscall.SIGTERM)
	Must(t, frozen.cmd.Wait())
	Equal(t, "story", other.signIn().Story(id), "verdict attempt outcome")
	Equal(t, "calls", len(w.Shop.Calls("/")), 1)
}

func TestASecondServerIsRefusedAndABackupIsNot(t *testing.T) {
	t.Parallel()
	w := NewOn(t, SQLite(t))
	node := launch(w, "30s")
	agent := node.signIn().Delegate("trusted")
	held := agent.Propose("contracts.sign", `{}`).TraceID
	Contains(t, run(node.command()), "exit 2", "another Countersign server is using it")

	backup, restored := filepath.Join(t.TempDir(), "backup.db"), SQLite(t)
	Contains(t, run(exec.Command(binary, "backup", backup, "--db", w.DB)), "exit 0")
	Contains(t, run(exec.Command(binary, "restore", backup, "--db", w.DB)), "exit 2", "nothing is overwritten")
	Contains(t, run(exec.Command(binary, "restore", node.file, "--db", restored)), "exit 2", "not a Countersign database")
	later := NewOn(t, restored)
	restore := []string{"restore", backup, "--db", restored, "--trail-key", later.TrailKey}
	Contains(t, run(exec.Command(binary, restore...)), "exit 2", "--new-key")
	Equal(t, "what a refusal leaves", filesIn(t, filepath.Dir(restored))+filesIn(t, filepath.Dir(later.TrailKey)), "")
	printed := run(exec.Command(binary, append(restore, "--new-key")...))
	Contains(t, printed, "exit 0", "kill switch is on", "1 unfinished action", "erase it again")
	node = launch(later, "30s")
	NewClient(t, node.url(), "").Confirm(confirmationCode.FindString(printed))[0].Get("/v1/dead-letter").Want(200, held)
	node.signIn().Get("/v1/trail/head").Want(200, "countersign/acme/")
}
