package connector_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/countersign-gate/countersign/internal/execute/internal/connector"
)

func spooled(t *testing.T, reply []byte) *connector.Spool {
	spool := &connector.Spool{}
	t.Cleanup(spool.Close)
	if err := spool.Fill(bytes.NewReader(reply)); err != nil {
		t.Fatal(err)
	}
	return spool
}

func TestALargeReplyIsGatheredInLittleMemory(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("TMPDIR", folder)
	piece := bytes.Repeat([]byte("0123456789"), 1000)
	var spool connector.Spool
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range 800 {
		_, _ = spool.Write(piece)
	}
	runtime.GC()
	if runtime.ReadMemStats(&after); after.HeapAlloc > before.HeapAlloc+1<<20 {
		t.Errorf("it holds %d bytes", after.HeapAlloc-before.HeapAlloc)
	}
	if reply, err := spool.Load(t.Context(), nil); err != nil || !bytes.Equal(reply, bytes.Repeat(piece, 800)) {
		t.Errorf("read back %d bytes, %v", len(reply), err)
	}
	spool.Close()
	if left, _ := os.ReadDir(folder); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestALargeReplyIsKeptWithoutATemporaryFolder(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	want := bytes.Repeat([]byte("0123456789"), 100_000)
	if reply, err := spooled(t, want).Load(t.Context(), nil); err != nil || !bytes.Equal(reply, want) {
		t.Errorf("read back %d bytes, %v", len(reply), err)
	}
}

func TestLargeRepliesTakeTurnsAndSmallOnesDoNot(t *testing.T) {
	memory, largest := connector.NewMemory(), spooled(t, bytes.Repeat([]byte("x"), connector.MaxReplyBytes))
	load := func(spool *connector.Spool) (*connector.Hold, error) {
		hold := memory.Share().Hold()
		_, err := spool.Load(t.Context(), hold)
		return hold, err
	}
	first, _ := load(largest)
	_, _ = load(spooled(t, bytes.Repeat([]byte("x"), 3<<20)))
	if _, err := load(spooled(t, make([]byte, 100))); err != nil {
		t.Errorf("a small reply: %v", err)
	}
	ctx, giveUp := context.WithCancel(t.Context())
	third := make(chan error)
	go func() {
		_, err := largest.Load(ctx, memory.Share().Hold())
		third <- err
	}()
	for range 1000 {
		runtime.Gosched()
	}
	if giveUp(); <-third == nil {
		t.Error("a third found room")
	}
	first.Release()
	if _, err := load(largest); err != nil {
		t.Error(err)
	}
}
