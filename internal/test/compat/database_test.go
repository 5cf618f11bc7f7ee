package compat_test

import (
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// memory is what the people and programs around a released database knew when it was put away.
type memory struct {
	At                  time.Time
	Session, Token, Key string
	// Refund and Scope are open requests, and ScopeDigest is what the second one's card showed.
	Refund, Scope, ScopeDigest string
	Replies                    map[string]jsontext.Value
}

const (
	refund = `{"order_id":"A-1","amount":1999}`
	letter = `{"to":"ann@customer.example","subject":"Your order","body":"Café ☕"}`
)

// live leaves something in every table but the outbox, and writes all that stands outside the database to folder. The
// keys and tokens there open nothing else.
func live(t *testing.T, w *World, folder string) {
	Must(t, os.Mkdir(folder, 0o755))
	w.TrailKey = filepath.Join(folder, "trail.key")
	file := Edit(t, File, "    floor: [money]\n", "    floor: [money]\n    sensitive: [card]\n", "        amount: {type: integer}\n",
		"        amount: {type: integer}\n        card: {type: string}\n", "rules:\n", "rules:\n  - {name: trial, actions: [notes.create], then: hold, shadow: true}\n")
	w.Start(file)
	agent := w.Owner.Delegate("support")
	m := memory{Key: agent.Token, Replies: map[string]jsontext.Value{}}
	m.Refund = agent.Expect(action.Held, "floor.money", "payments.refund", refund).TraceID
	m.Scope = agent.Expect(action.Held, "floor.integration", "scopes.request", `{"scope":"ledger.post","why":"To keep the books"}`).TraceID
	w.Clock.Advance(25 * time.Hour)
	w.Owner = w.SignIn(OwnerEmail, "")
	Eventually(t, "both requests are insights", func() bool { return strings.Count(w.Owner.Get("/v1/insights").Body, `"kind"`) == 2 })
	m.Session, m.Token, m.ScopeDigest = w.Owner.Token, w.Owner.NewToken(`["read"]`).Token, w.Owner.Card(m.Scope).Digest
	w.Owner.Invite("abe@acme.example", "auditor")
	w.Owner.NewAgent("buyer", `{"ask_over":"25.50","cap":"100"}`)
	w.Owner.Post("/v1/campaigns", `{"name":"audit","then":"hold","actions":["contracts.sign"]}`).Want(200)

	w.Shop.Next("/notes", Respond(200, `{"id":"mine"}`), HangUp)
	agent.Send("", "note", "notes.create", `{"text":"first"}`).Want(200, `"succeeded"`)
	agent.Expect(action.Unknown, "rule.trial", "notes.create", `{"text":"lost"}`)
	agent.Propose("tasks.create", `{"title":"Call Ann"}`)
	w.Approved(agent, action.Succeeded, "messaging.send", letter)
	paid := w.Approved(agent, action.Succeeded, "payments.refund", `{"order_id":"A-2","amount":500,"card":"4242424242424242"}`).TraceID
	w.Owner.Answer(agent.Propose("payments.refund", `{"order_id":"A-3","amount":1}`).TraceID, "reject", `"note":"No."`).Want(200)
	erased := As[action.Status](agent.Send("", "erased", "orders.get", `{"order_id":"A-4"}`)).TraceID
	w.Owner.Post("/v1/trail/actions/"+erased+"/erase", "").Want(204)

	for _, path := range []string{
		"people", "tokens", "agents", "delegations", "campaigns", "requests", "tasks", "dead-letter", "insights", "shadow",
		"workspace/versions", "trail", "trail/actions/" + paid, "trail/actions/" + erased, "explain/" + paid,
	} {
		m.Replies["/v1/"+path] = jsontext.Value(w.Owner.Get("/v1/" + path).Want(200).Body)
	}
	for name, path := range map[string]string{
		"head.txt": "head", "key.txt": "key", "trail.jsonl": "export?payloads=true", "receipt.json": "actions/" + paid + "/receipt",
	} {
		write(t, w.Owner.Get("/v1/trail/"+path).Want(200).Body, folder, name)
	}
	w.Stop()
	m.At = w.Clock.Now()
	text, err := json.Marshal(m, json.Deterministic(true))
	Must(t, err)
	write(t, string(text)+"\n", folder, "memory.json")
	write(t, file, folder, "workspace.yaml")
}

func recordSQLite(t *testing.T, folder string) {
	w := NewOn(t, SQLite(t))
	live(t, w, folder)
	write(t, read(t, w.DB), folder, "countersign.db")
}

func recordPostgres(t *testing.T, folder string) {
	w := NewOn(t, Postgres(t))
	live(t, w, folder)
	location, err := url.Parse(w.DB)
	Must(t, err)
	schema := location.Query().Get("search_path")
	dump, err := exec.Command("pg_dump", "--inserts", "--no-owner", "--schema", schema, os.Getenv("COUNTERSIGN_TEST_POSTGRES")).Output()
	Must(t, err)
	// Without its preamble and its schema's name, it loads into any schema.
	preamble := regexp.MustCompile(`(?m)^(--|\\|SET |CREATE SCHEMA |SELECT pg_catalog.set_config|$).*\n`)
	write(t, strings.ReplaceAll(preamble.ReplaceAllString(string(dump), ""), schema+".", ""), folder, "dump.sql")
}

func TestReleasedDatabasesOpenWhole(t *testing.T) {
	eachRelease(t, func(t *testing.T, folder string) {
		t.Run("sqlite", func(t *testing.T) {
			w := NewOn(t, SQLite(t))
			write(t, read(t, folder, "sqlite", "countersign.db"), w.DB)
			carryOn(t, w, filepath.Join(folder, "sqlite"))
		})
		t.Run("postgres", func(t *testing.T) {
			w := NewOn(t, Postgres(t))
			w.SQL(read(t, folder, "postgres", "dump.sql"))
			carryOn(t, w, filepath.Join(folder, "postgres"))
		})
	})
}

// carryOn serves a released database, finds all as it was left, and goes on with its work.
func carryOn(t *testing.T, w *World, released string) {
	folder := t.TempDir()
	Must(t, os.CopyFS(folder, os.DirFS(released)))
	var m memory
	Must(t, json.Unmarshal([]byte(read(t, folder, "memory.json")), &m))
	w.Clock.Set(m.At)
	w.TrailKey = filepath.Join(folder, "trail.key")
	w.Node = w.Run(w.Config())
	w.Owner = w.Client(m.Session)
	for path, then := range m.Replies {
		stillSays(t, path, As[jsontext.Value](w.Client(m.Token).Get(path)), then)
	}
	w.SignIn("abe@acme.example", "")
	w.Owner.Post("/v1/requests/"+m.Scope+"/answer", `{"answer":"approve","digest":"`+m.ScopeDigest+`"}`).Want(200, `"succeeded"`)

	agent := &Agent{Client: w.Client(m.Key)}
	agent.Expect(action.Held, "policy.destructive", "notes.delete", `{"id":"mine"}`)

	again := agent.Expect(action.Held, "floor.money", "payments.refund", refund).TraceID
	w.Owner.Get("/v1/requests/"+again).Want(200, `"similar":[{"trace_id":"`+m.Refund)
	agent.Post("/v1/actions/"+again+"/withdraw", "").Want(200)

	// The services have moved since, which renews the refund's card, and the note there is someone else's.
	w.Restart(read(t, folder, "workspace.yaml"))
	w.Owner.Answer(m.Refund, "approve").Want(409, "changed")
	w.Owner.Approve(m.Refund)
	agent.Await(m.Refund, action.Succeeded)
	agent.Send("", "note", "notes.create", `{"text":"first"}`).Want(200, `"replayed":true`)
	agent.Send("", "erased", "orders.get", `{"order_id":"A-4"}`).Want(410)
	Equal(t, "calls", len(w.Shop.Calls("/")), 1)
	agent.Expect(action.Denied, "limit.rejected", "payments.refund", `{"order_id":"A-3","amount":1}`)
	agent.Expect(action.Succeeded, "policy.external_send", "messaging.send", letter)
	agent.Expect(action.Held, "floor.foreign_record", "notes.delete", `{"id":"mine"}`)

	w.CheckTrail()
	write(t, w.Owner.Get("/v1/trail/export").Want(200).Body, folder, "now.jsonl")
	write(t, w.Owner.Get("/v1/trail/head").Want(200).Body, folder, "now.txt")
	Equal(t, "the head has moved on", read(t, folder, "now.txt") != read(t, folder, "head.txt"), true)
	for _, head := range []string{"head.txt", "now.txt"} {
		countersign(t, "trail", "verify", filepath.Join(folder, "now.jsonl"), "--head", filepath.Join(folder, head), "--key", filepath.Join(folder, "key.txt"))
	}
}

// stillSays allows a reply only further fields.
func stillSays(t *testing.T, place string, now, then jsontext.Value) {
	t.Helper()
	var items, itemsThen []jsontext.Value
	switch {
	case then.Kind() == '{' && now.Kind() == '{':
		members := action.Members(now)
		for name, member := range action.Members(then) {
			stillSays(t, place+"."+name, members[name], member)
		}
	case then.Kind() == '[' && json.Unmarshal(now, &items) == nil && json.Unmarshal(then, &itemsThen) == nil && len(items) == len(itemsThen):
		for i := range items {
			stillSays(t, place+"[]", items[i], itemsThen[i])
		}
	case string(now) != string(then):
		t.Errorf("%s is %s, and was %s", place, now, then)
	}
}
