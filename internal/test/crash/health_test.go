//go:build linux

package crash_test

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestADiskWithRoomOnlyForTinyWritesIsNotHealthy(t *testing.T) {
	t.Parallel()
	w := NewOn(t, SQLite(t))
	node := launch(w, "30s")
	owner := node.signIn()
	agent := owner.Delegate("trusted")
	limit := func(bytes uint64) {
		Must(t, unix.Prlimit(node.cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, nil))
	}
	log, err := os.Stat(w.DB + "-wal")
	Must(t, err)

	// A few pages still fit, and a proposal needs more.
	limit(uint64(log.Size()) + 24<<10)
	for i := range 3 {
		agent.Send("", fmt.Sprint("k", i), "notes.create", note).Want(503)
		owner.Get("/readyz").Want(503)
		owner.Get("/metrics").Want(200, "countersign_database_up 0")
	}

	limit(unix.RLIM_INFINITY)
	owner.Get("/metrics").Want(200, "countersign_database_up 1")
	owner.Get("/readyz").Want(200)
	agent.Send("", "k", "notes.create", note).Want(200, "succeeded")
}
