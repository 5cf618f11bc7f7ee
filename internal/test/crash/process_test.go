//go:build linux

// Package crash_test does to the real binary what cannot be done to a goroutine: it kills it, freezes it, and fills its disk.
package crash_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

var binary string

func TestMain(m *testing.M) {
	folder, err := os.MkdirTemp("", "drill")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(folder) }()
	binary = filepath.Join(folder, "countersign")
	if output, err := exec.Command("go", "build", "-o", binary, "../../../cmd/countersign").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v\n%s", err, output))
	}
	m.Run()
}

// process is one server, which can be started again and again.
type process struct {
	w       *World
	file    string
	cmd     *exec.Cmd
	stdout  *bufio.Reader
	address atomic.Pointer[string]
}

// launch starts a server whose connectors give up after timeout.
func launch(w *World, timeout string) *process {
	p := &process{w: w, file: filepath.Join(w.T.TempDir(), "acme.yaml")}
	file := Edit(w.T, File, "    backoff: 1ms\n", "    backoff: 1ms\n    timeout: "+timeout+"\n",
		"deduplicates: 24h", "deduplicates: 24h, timeout: "+timeout, "  trusted:\n", "  trusted:\n    rate: 100000\n")
	Must(w.T, os.WriteFile(p.file, []byte(w.Fill(file)), 0o600))
	w.T.Cleanup(p.kill)
	p.start()
	return p
}

func (p *process) command() *exec.Cmd {
	cmd := exec.Command(binary, "serve", "--db", p.w.DB, "--listen", "127.0.0.1:0", "--apply", p.file, "--trail-key", p.w.TrailKey)
	cmd.Dir = filepath.Dir(p.file)
	cmd.Env = []string{"COUNTERSIGN_OWNER_EMAIL=" + OwnerEmail, "COUNTERSIGN_OWNER_PASSWORD=" + Password, "SHOP_AUTHORIZATION=" + ShopSecret}
	return cmd
}

func (p *process) start() {
	p.cmd = p.command()
	p.cmd.Stderr = p.w.Log
	stdout, err := p.cmd.StdoutPipe()
	Must(p.w.T, err)
	Must(p.w.T, p.cmd.Start())
	p.stdout = bufio.NewReader(stdout)
	line, err := p.stdout.ReadString('\n')
	if err != nil {
		p.w.T.Fatalf("the server did not start: %v\n%s", err, p.w.Log)
	}
	p.address.Store(new(strings.TrimSpace(strings.TrimPrefix(line, "Countersign is listening on "))))
}

func (p *process) url() string { return *p.address.Load() }

func (p *process) signIn() *Client { return NewClient(p.w.T, p.url(), "").SignIn(OwnerEmail, "") }

func (p *process) signal(signal syscall.Signal) { Must(p.w.T, p.cmd.Process.Signal(signal)) }

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}
