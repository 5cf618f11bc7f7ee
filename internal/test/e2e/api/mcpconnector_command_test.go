//go:build unix

package api_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/app/server"
	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func withFileServer(t *testing.T, settings string) string {
	return Edit(t, File, "connectors:\n", "connectors:\n  files: {type: mcp, backoff: 1ms, "+settings+"}\n",
		"actions:\n  messaging", "actions:\n  orders.read: {connector: files, operation: read, risk: read}\n  messaging")
}

func TestACommandIsNotHandedOurOwnFiles(t *testing.T) {
	root := t.TempDir()
	for _, folder := range []string{"run here/data", "run here/notes", "keys", "home", "links"} {
		Must(t, os.MkdirAll(filepath.Join(root, folder), 0o700))
	}
	Must(t, os.Symlink(root+"/run here/data", root+"/links/data"))
	Must(t, os.Symlink(root+"/run here/notes", root+"/links/notes"))
	t.Chdir(root + "/run here")
	t.Setenv("HOME", root+"/home")
	w := NewOn(t, root+"/links/data/countersign.db")
	w.TrailKey, w.Env["ROOT"] = root+"/keys/trail.key", "."
	config := w.Config(withFileServer(t, "command: [server, .]"))
	config.LoginFile = root + "/home/.config/countersign/login.json"
	_, err := server.Open(t.Context(), config)
	Contains(t, fmt.Sprint(err), "connector files: item 2 of its command leads to the server's database")

	config.Files = w.Config(File).Files
	w.Node = w.Run(config)
	w.Owner = w.SignIn(OwnerEmail, "acme")
	const database, key, login = "database", "signing key", "saved sign-in"
	for settings, want := range map[string]string{
		`data]`: database, `..]`: database, `/]`: database, `./notes/../data/]`: database, `data/countersign.db]`: database,
		`"@/run here"]`: database, `"--root=@/run here"]`: database, `-r./data]`: database, `"@/links/notes/.."]`: database,
		`"file://@/run%20here"]`: database, `"sqlite:///data/countersign.db"]`: database, `{env: ROOT}]`: database,
		`--dirs, "notes,data"]`: database, `-c, "exec server $PWD"]`: database, `..], cwd: notes`: database, `notes], cwd: .`: database,
		`], env: {ALLOWED: "notes:data"}`: database, `-v, "@/keys:/projects"]`: key, `"type=bind,src=@/keys,dst=/projects"]`: key,
		`"~"]`: login, `"@/home"]`: login,
		`]`: "", `notes]`: "", `.], cwd: notes`: "", `"@/links/notes"]`: "", `"https://x.example/", "postgres:///data", missing]`: "",
	} {
		reply := w.Owner.Apply(w.Fill(withFileServer(t, "command: [server, "+strings.ReplaceAll(settings, "@", root))))
		if refused := reply.Status == 400 && strings.Contains(reply.Body, want+", which"); want == "" && reply.Status != 200 || want != "" && !refused {
			t.Errorf("%s: %d %s", settings, reply.Status, reply.Body)
		}
	}
}

func TestAStoredCommandThatIsHandedOurKeyIsNotStarted(t *testing.T) {
	t.Parallel()
	w, u := New(t), &upstream{dir: t.TempDir()}
	file := withFileServer(t, commandKey(u.command("session")))
	w.Start(file)
	agent := w.Owner.Delegate("trusted")
	w.Stop()
	moved := filepath.Join(u.dir, "trail.key")
	Must(t, os.CopyFS(u.dir, os.DirFS(filepath.Dir(w.TrailKey))))
	w.TrailKey = moved
	w.Restart(file)
	w.Restart(file + "\n# Changed elsewhere.\n")
	w.Owner.Get("/v1/insights").Want(200, "connector.refused", "item 4 of its command")
	Contains(t, agent.Await(agent.Propose("orders.read", `{}`).TraceID, action.Failed).Error.Message, "not started")
	Equal(t, "processes", len(u.notes("pids")), 0)

	w.Owner.Apply(w.Fill(File)).Want(200)
	Eventually(t, "the insight goes", func() bool { return !strings.Contains(w.Owner.Get("/v1/insights").Body, "connector.refused") })
	w.Restart(file + "\n# Changed elsewhere.\n")
}

func TestAnItemOfACommandCanBeASecret(t *testing.T) {
	t.Parallel()
	w, folder := New(t), t.TempDir()
	w.Env["DSN"] = "--db=postgres://app:first-password@db/shop"
	w.Start(Edit(t, withFileServer(t, `command: [sh, -c, 'echo "$0" >seen; echo "$0" >&2', {env: DSN}], cwd: "`+folder+`"`), "operation: read, risk: read", "operation: read, risk: write, floor: [money]"))
	agent := w.Owner.Delegate("trusted")
	first, second := agent.Propose("orders.read", `{"n":1}`).TraceID, agent.Propose("orders.read", `{"n":2}`).TraceID
	restartWith := func(dsn string) {
		w.Stop()
		w.Env["DSN"] = dsn
		w.Restart()
	}
	restartWith("--db=postgres://app:second-password@db/shop")
	w.Owner.Approve(first)
	Contains(t, agent.Await(first, action.Failed).Error.Message, "[redacted]")
	seen, err := os.ReadFile(filepath.Join(folder, "seen"))
	Must(t, err)
	Equal(t, "the argument", string(seen), w.Env["DSN"]+"\n")

	restartWith("--db=postgres://app:second-password@db/other")
	w.Owner.Answer(second, "approve").Want(409, "the address in a secret")
	Lacks(t, w.Dump(), "-password")
}
