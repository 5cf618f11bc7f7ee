package mcp_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// nodePeers returns node and the filesystem server's script.
func nodePeers(t *testing.T) (node, server string) {
	server, err := filepath.Abs("../../../../node_modules/@modelcontextprotocol/server-filesystem/dist/index.js")
	Must(t, err)
	Needs(t, "node", "install Node.js")
	Needs(t, server, "run npm ci")
	node, err = exec.LookPath("node")
	Must(t, err)
	return node, server
}

func TestTheTypeScriptClientReachesTheFilesystemServer(t *testing.T) {
	t.Parallel()
	node, server := nodePeers(t)
	for _, way := range [][2]string{{"http", legacy}, {"http", modern}, {"stdio", legacy}, {"stdio", modern}} {
		t.Run(way[0]+" "+way[1], func(t *testing.T) {
			folder, err := filepath.EvalSymlinks(t.TempDir())
			Must(t, err)
			Must(t, os.WriteFile(filepath.Join(folder, "old.txt"), []byte("Grüße"), 0o600))
			w := start(t, brief, Edit(t, File,
				"connectors:\n", fmt.Sprintf("connectors:\n  files: {type: mcp, command: [%q, %q, %q]}\n", node, server, folder), "\nactions:\n", `
actions:
  notes.read: {connector: files, operation: read_text_file, risk: read}
  notes.write: {connector: files, operation: write_file, risk: destructive}
`))
			ctx, cancel := context.WithTimeout(t.Context(), 2*long)
			defer cancel()
			var stderr bytes.Buffer
			cmd := exec.CommandContext(ctx, node, "testdata/client.js", way[0], way[1], folder, os.Args[0])
			cmd.Env, cmd.Stderr = commandEnv(w, w.Owner.Delegate("support").Token), &stderr
			stdout, err := cmd.StdoutPipe()
			Must(t, err)
			Must(t, cmd.Start())

			lines := bufio.NewScanner(stdout)
			if lines.Scan() {
				_, err := os.Stat(filepath.Join(folder, "new.txt"))
				Equal(t, "the file is absent while the write is held", os.IsNotExist(err), true)
				Equal(t, "cards", len(openRequests(w)), 1)
				w.Owner.Approve(lines.Text())
			}
			if err := cmd.Wait(); err != nil {
				t.Fatalf("%v\n%s", err, &stderr)
			}
			written, err := os.ReadFile(filepath.Join(folder, "new.txt"))
			Must(t, err)
			Equal(t, "the file", string(written), "Written once")
			Equal(t, "attempts", strings.Count(w.Owner.Story(lines.Text()), "attempt"), 1)
			w.CheckTrail()
		})
	}
}
