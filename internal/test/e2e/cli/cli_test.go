package cli_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/countersign-gate/countersign/internal/app/cli"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"countersign": func() { os.Exit(cli.Main()) }})
}

// TestScripts runs testdata/*.txtar. Each script has a shop of its own at $SHOP, and shop.yaml describes it.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true, Deadline: time.Now().Add(5 * time.Minute), Setup: setUp,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "capture": capture, "serve": serve, "signal": signal, "stopped": stopped, "begin": begin,
			"page": page, "private": private, "replace": replace, "repeat": repeat, "received": received, "reached": reached, "until": until,
		},
	})
}

// world is what one script has around it.
type world struct {
	shop   *shop
	server *exec.Cmd
}

type worldKey struct{}

func worldOf(ts *testscript.TestScript) *world { return ts.Value(worldKey{}).(*world) }

func setUp(env *testscript.Env) error {
	w := &world{shop: newShop()}
	env.Defer(w.shop.Close)
	env.Values[worldKey{}] = w
	for name, value := range map[string]string{
		"HOME": env.WorkDir, "XDG_CONFIG_HOME": filepath.Join(env.WorkDir, "config"), "TZ": "UTC", "SHOP": w.shop.URL,
		// No script falls back on the default address, where a developer's own server may be.
		"COUNTERSIGN_URL": w.shop.URL, "COUNTERSIGN_LISTEN": "127.0.0.1:0",
		"GORACE": "atexit_sleep_ms=0",
	} {
		env.Setenv(name, value)
	}
	file, err := os.ReadFile(filepath.Join("testdata", "shop.yaml"))
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(env.WorkDir, "shop.yaml"), []byte(strings.ReplaceAll(string(file), "$SHOP", w.shop.URL)), 0o600),
		os.WriteFile(filepath.Join(env.WorkDir, "password"), []byte("correct horse\n"), 0o600))
}

// exits CODE PROGRAM ARGS... is exec with an exact exit code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code, err := 0, ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

// until TEXT PROGRAM ARGS... runs a program until it prints the text, for what one of the server's timers brings about.
func until(ts *testscript.TestScript, _ bool, args []string) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		ts.Check(ts.Exec(args[1], args[2:]...))
		if strings.Contains(ts.ReadFile("stdout"), args[0]) {
			return
		}
	}
	ts.Fatalf("%s was never printed", args[0])
}

// capture NAME PATTERN [FILE] sets a variable to the pattern's first group in stdout, or the file.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	args = append(args, "stdout")
	match := regexp.MustCompile("(?m)" + args[1]).FindStringSubmatch(ts.ReadFile(args[2]))
	if match == nil {
		ts.Fatalf("no match for %s in %s", args[1], args[2])
	}
	ts.Setenv(args[0], match[1])
}

// serve [NAME=VALUE...] ARGS... starts the server, and points $COUNTERSIGN_URL at it once it listens. It sets $INVITE
// where it was told to expect one by "-invite". The log goes to server.log.
func serve(ts *testscript.TestScript, _ bool, args []string) {
	ctx, kill := context.WithTimeout(context.Background(), 5*time.Minute)
	cmd := exec.CommandContext(ctx, "countersign", "serve")
	cmd.Dir = ts.MkAbs(".")
	for _, name := range []string{"COUNTERSIGN_LISTEN", "GOCOVERDIR", "GORACE"} {
		cmd.Env = append(cmd.Env, name+"="+ts.Getenv(name))
	}
	for _, arg := range args {
		if strings.Contains(arg, "=") {
			cmd.Env = append(cmd.Env, arg)
		} else if arg != "-invite" {
			cmd.Args = append(cmd.Args, arg)
		}
	}
	log, err := os.Create(ts.MkAbs("server.log"))
	ts.Check(err)
	cmd.Stderr = log
	stdout, err := cmd.StdoutPipe()
	ts.Check(err)
	ts.Check(cmd.Start())
	worldOf(ts).server = cmd
	ts.Defer(func() {
		kill()
		_, _ = cmd.Wait(), log.Close()
	})
	lines := bufio.NewScanner(stdout)
	await := func(pattern string) string {
		for lines.Scan() {
			if match := regexp.MustCompile(pattern).FindStringSubmatch(lines.Text()); match != nil {
				return match[1]
			}
		}
		ts.Fatalf("the server ended without printing %s:\n%s", pattern, ts.ReadFile("server.log"))
		return ""
	}
	address := await(`^Countersign is listening on (http://127\.0\.0\.1:\d+)$`)
	ts.Setenv("COUNTERSIGN_URL", address)
	if slices.Contains(args, "-invite") {
		ts.Setenv("INVITE", await(`^  countersign login --invite (\S+) --email YOU --url `+address+`$`))
	}
}

// begin serves shop.yaml, signs in as its owner, and delegates to support as $DELEGATION with $COUNTERSIGN_KEY.
func begin(ts *testscript.TestScript, _ bool, _ []string) {
	serve(ts, false, []string{"COUNTERSIGN_OWNER_EMAIL=olive@acme.example", "COUNTERSIGN_OWNER_PASSWORD=correct horse", "--apply", "shop.yaml"})
	login := exec.CommandContext(context.Background(), "countersign", "login", "--email", "olive@acme.example", "--password-stdin")
	for _, name := range []string{"HOME", "XDG_CONFIG_HOME", "COUNTERSIGN_URL", "GOCOVERDIR", "GORACE"} {
		login.Env = append(login.Env, name+"="+ts.Getenv(name))
	}
	login.Stdin = strings.NewReader(ts.ReadFile("password"))
	if output, err := login.CombinedOutput(); err != nil {
		ts.Fatalf("login: %v\n%s", err, output)
	}
	ts.Check(ts.Exec("countersign", "delegate", "support", "Help customers"))
	capture(ts, false, []string{"DELEGATION", `^Delegation (\w+)`})
	capture(ts, false, []string{"COUNTERSIGN_KEY", `COUNTERSIGN_KEY=(\w+)`})
}

// signal INT|TERM|KILL signals the server.
func signal(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(worldOf(ts).server.Process.Signal(map[string]os.Signal{"INT": os.Interrupt, "TERM": syscall.SIGTERM, "KILL": os.Kill}[args[0]]))
}

// stopped CODE waits for the server to exit with that code.
func stopped(ts *testscript.TestScript, _ bool, args []string) {
	server := worldOf(ts).server
	err := server.Wait()
	if strconv.Itoa(server.ProcessState.ExitCode()) != args[0] {
		ts.Fatalf("the server ended with %v, want exit code %s", err, args[0])
	}
}

// private FILE checks that only the owner can read a file.
func private(ts *testscript.TestScript, _ bool, args []string) {
	info, err := os.Stat(ts.MkAbs(args[0]))
	ts.Check(err)
	if info.Mode().Perm() != 0o600 {
		ts.Fatalf("%s has the mode %v", args[0], info.Mode())
	}
}

// replace FILE OLD NEW changes the first OLD in a file.
func replace(ts *testscript.TestScript, _ bool, args []string) {
	text := ts.ReadFile(args[0])
	if !strings.Contains(text, args[1]) {
		ts.Fatalf("%s is not in %s", args[1], args[0])
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(strings.Replace(text, args[1], args[2], 1)), 0o600))
}

// repeat N LINE... prints the lines N times, with each # in them as the count so far.
func repeat(ts *testscript.TestScript, _ bool, args []string) {
	times, err := strconv.Atoi(args[0])
	ts.Check(err)
	for i := range times {
		_, err := io.WriteString(ts.Stdout(), strings.ReplaceAll(strings.Join(args[1:], "\n"), "#", strconv.Itoa(i))+"\n")
		ts.Check(err)
	}
}
