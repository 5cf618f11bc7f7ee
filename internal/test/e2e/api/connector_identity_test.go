package api_test

import (
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

const (
	stagingURL    = "postgres://app:first-password@staging.example/shop"
	rotatedURL    = "postgres://app:second-password@staging.example/shop"
	productionURL = "postgres://app:first-password@production.example/shop"
)

// withHeader gives the shop's connector one more header.
func withHeader(t *testing.T, header string) string {
	return Edit(t, File, "    headers:\n", "    headers:\n      "+header+"\n")
}

// withAddressFile has the shop's connector send an address that it reads from a file.
func withAddressFile(t *testing.T) (file string, set func(address string)) {
	path := filepath.Join(t.TempDir(), "address")
	set = func(address string) {
		Must(t, os.WriteFile(path+".new", []byte(address), 0o600))
		Must(t, os.Rename(path+".new", path))
	}
	set(stagingURL)
	return withHeader(t, "X-Database: {file: '"+path+"'}"), set
}

func TestAnApprovalDoesNotFitAnotherIdentity(t *testing.T) {
	OnBoth(t, func(t *testing.T, db string) {
		sandbox := withHeader(t, "X-Account: sandbox")
		w := NewOn(t, db)
		w.Env["OTHER"] = "Bearer another-token"
		w.Start(sandbox)
		agent := w.Owner.Delegate("trusted")
		for key, file := range map[string]string{
			"headers.X-Account":     withHeader(t, "X-Account: live"),
			"headers.Authorization": Edit(t, sandbox, "SHOP_AUTHORIZATION", "OTHER"),
		} {
			id := agent.Propose("payments.refund", refund).TraceID
			old := `{"answer":"approve","digest":"` + w.Owner.Card(id).Digest + `"}`
			w.Owner.Apply(w.Fill(file)).Want(200)
			for range 2 {
				Lacks(t, w.Owner.Post("/v1/requests/"+id+"/answer", old).Want(409, "the connector's settings changed: "+key).Body, "sandbox", "another-token")
			}
			Contains(t, w.Owner.Card(id).ConnectorChanged, key)
			w.Owner.Apply(w.Fill(sandbox)).Want(200)
		}
		Equal(t, "calls", len(w.Shop.Calls("/")), 0)

		id := agent.Propose("payments.refund", refund).TraceID
		w.Stop()
		w.Env["SHOP_AUTHORIZATION"] = "Bearer rotated-token"
		w.Restart(Edit(t, sandbox, "    headers:\n", "    timeout: 9s\n    concurrency: 2\n    not_done: [503]\n    deduplicates: 1h\n    headers:\n"))
		w.Owner.Approve(id)
		agent.Await(id, action.Succeeded)
	})
}

func TestASecretAddressIsPartOfTheIdentityAndItsPasswordIsNot(t *testing.T) {
	t.Parallel()
	file, setAddress := withAddressFile(t)
	w := Start(t, file)
	agent := w.Owner.Delegate("trusted")
	first, second := agent.Propose("payments.refund", refund).TraceID, agent.Propose("payments.refund", refund).TraceID
	setAddress(rotatedURL)
	w.Owner.Approve(first)
	agent.Await(first, action.Succeeded)

	setAddress(productionURL)
	w.Owner.Answer(second, "approve").Want(409, "the connector's settings changed: the address in a secret")
	w.Owner.Approve(second)
	agent.Await(second, action.Succeeded)
	Equal(t, "where the renewed one went", w.Shop.Calls("/refunds")[1].Header.Get("X-Database"), productionURL)
	Lacks(t, w.Dump(), "staging.example", "production.example", "first-password")
}

func TestAQueuedActionIsNotSentUnderAnotherIdentity(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(w *World, file string, setAddress func(string)){
		"a header": func(w *World, file string, _ func(string)) {
			w.Owner.Apply(w.Fill(Edit(w.T, file, "    headers:\n", "    headers:\n      X-Account: live\n"))).Want(200)
		},
		"a secret file": func(_ *World, _ string, setAddress func(string)) { setAddress(productionURL) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			file, setAddress := withAddressFile(t)
			w := Start(t, file)
			agent := w.Owner.Delegate("trusted")
			w.Shop.Next("/refunds", busy)
			id := agent.Propose("payments.refund", refund).TraceID
			w.Owner.Approve(id)
			awaitNextTry(w, id)
			change(w, file, setAddress)
			// A claim that began before the change would rightly use the approved address. This read waits until it has ended.
			agent.Propose("orders.get", `{"order_id":"A-1"}`)
			reads := len(w.Shop.Calls("/orders"))
			w.Clock.Advance(11 * time.Minute)
			Contains(t, agent.Await(id, action.Denied).Error.Message, "The connector's settings changed")
			Equal(t, "calls", len(w.Shop.Calls("/"))-reads, 1)
		})
	}
}

func TestASecretThatChangesBetweenClaimAndCallSendsNothing(t *testing.T) {
	t.Parallel()
	w := New(t)
	w.Env["DATABASE_URL"] = stagingURL
	config := w.Config(withHeader(t, "X-Database: {env: DATABASE_URL}"))
	// The server reads a variable at its start, and again only when it sets the connector up for its first call.
	started, later := make(chan struct{}), maps.Clone(w.Env)
	later["DATABASE_URL"] = productionURL
	config.LookupEnv = func(name string) (string, bool) {
		select {
		case <-started:
			return later[name], later[name] != ""
		default:
			return w.Env[name], w.Env[name] != ""
		}
	}
	w.Node = w.Run(config)
	w.Owner = w.SignIn(OwnerEmail, "")
	agent := w.Owner.Delegate("trusted")
	close(started)
	id := agent.Propose("notes.create", note).TraceID
	agent.Await(id, action.Denied)
	Equal(t, "story", w.Owner.Story(id), "verdict attempt attempt.failed outcome")
	Equal(t, "calls", len(w.Shop.Calls("/")), 0)
}

func TestANodeWithAnotherAddressOrNoneSendsNothing(t *testing.T) {
	t.Parallel()
	w := New(t)
	w.Env["DATABASE_URL"] = stagingURL
	w.Start(withHeader(t, "X-Database: {env: DATABASE_URL}"))
	agent := w.Owner.Delegate("trusted")
	w.Shop.Next("/notes", busy)
	id := As[action.Status](agent.Send("?wait=0", "a", "notes.create", note)).TraceID
	awaitNextTry(w, id)
	restartWith := func(address string) {
		w.Stop()
		w.Env["DATABASE_URL"] = address
		w.Clock.Advance(11 * time.Minute)
		w.Restart()
	}
	restartWith("")
	Contains(t, agent.Await(id, action.Failed).Error.Message, "DATABASE_URL")
	restartWith(productionURL)
	w.Owner.Post("/v1/dead-letter/"+id+"/retry", "{}").Want(409, "the address in a secret")
	Equal(t, "calls", len(w.Shop.Calls("/")), 1)
}

func TestAnotherIdentityDoesNotDeduplicate(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent := w.Owner.Delegate("trusted")
	w.Shop.Next("/bank/entries", HangUp, busy)
	id := As[action.Status](agent.Send("?wait=0", "a", "ledger.post", `{}`)).TraceID
	Eventually(t, "two tries", func() bool { return w.Owner.Story(id) == "verdict attempt attempt.failed attempt attempt.failed" })
	w.Owner.Apply(w.Fill(Edit(t, File, "deduplicates: 24h", "deduplicates: 24h, headers: {X-Account: live}"))).Want(200)
	w.Clock.Advance(11 * time.Minute)
	agent.Await(id, action.Unknown)
	retry := "/v1/dead-letter/" + id + "/retry"
	w.Owner.Post(retry, "{}").Want(409, "headers.X-Account")
	w.Owner.Post(retry, "{}").Want(409, "accept_duplicate")
	Equal(t, "calls", len(w.Shop.Calls("/")), 2)
	w.Owner.Post(retry, `{"accept_duplicate":true}`).Want(200)
	agent.Await(id, action.Succeeded)
}

func TestOwnershipBelongsToAnIdentity(t *testing.T) {
	OnBoth(t, func(t *testing.T, db string) {
		const seven = `{"id":"7"}`
		staging, setAddress := withAddressFile(t)
		production := Edit(t, staging, `url: "SHOP_URL"`, `url: "SHOP_URL/production"`)
		w := NewOn(t, db).Start(staging)
		agent := w.Owner.Delegate("trusted")
		w.Shop.Next("/notes", Respond(200, seven))
		agent.Propose("notes.create", note)

		w.Owner.Apply(w.Fill(production)).Want(200)
		foreign := agent.Expect(action.Held, "floor.foreign_record", "notes.delete", seven).TraceID
		w.Owner.Approve(foreign)
		agent.Await(foreign, action.Succeeded)
		Equal(t, "a backtest of the file in force", backtestOf(w, production).Changed, 0)
		Equal(t, "a backtest of pointing it back", backtestOf(w, staging).of(foreign), "policy.destructive")

		w.Owner.Apply(w.Fill(staging)).Want(200)
		Equal(t, "a backtest of pointing it there again", backtestOf(w, production).Changed, 0)
		setAddress(productionURL)
		elsewhere := agent.Expect(action.Held, "floor.foreign_record", "notes.delete", seven).TraceID
		setAddress(rotatedURL)
		own := agent.Expect(action.Succeeded, "policy.destructive", "notes.delete", seven).TraceID
		gone := agent.Expect(action.Held, "floor.foreign_record", "notes.delete", seven).TraceID
		Equal(t, "a backtest of the file in force", backtestOf(w, staging).of(elsewhere, own, gone), "= = =")
		Equal(t, "a backtest of moving it", backtestOf(w, production).of(own), "floor.foreign_record")
	})
}

func TestAChannelIsContactedOnlyInOneSlackWorkspace(t *testing.T) {
	t.Parallel()
	const post = `{"channel":"#partners","text":"Hello"}`
	w := New(t)
	w.Env["OURS"], w.Env["THEIRS"] = "xoxb-1234-abcd", "xoxb-5678-efgh"
	file := Edit(t, File, "connectors:\n", "connectors:\n  chat: {type: slack, url: SHOP_URL/slack, token: {env: OURS}}\n",
		"actions:\n", "actions:\n  chat.post: {connector: chat, operation: post}\n")
	agent := w.Start(file).Owner.Delegate("trusted")
	w.Shop.Next(slackPost, Respond(200, `{"ok":true}`), Respond(200, `{"ok":true}`))
	w.Approved(agent, action.Succeeded, "chat.post", post)
	again := agent.Expect(action.Succeeded, "policy.external_send", "chat.post", post).TraceID
	file = Edit(t, file, "OURS", "THEIRS")
	w.Owner.Apply(w.Fill(file)).Want(200)
	first := agent.Expect(action.Held, "floor.first_message", "chat.post", post).TraceID
	Equal(t, "backtest", backtestOf(w, file).of(again, first), "floor.first_message =")
}

func TestApprovalsUnderAnotherIdentityMakeNoHabit(t *testing.T) {
	t.Parallel()
	w := Start(t, asking(t))
	agent := w.Owner.Delegate("buyer")
	approveMany(w, agent, 9, "addresses.verify", price("1"))
	w.Owner.Apply(w.Fill(Edit(t, asking(t), `url: "SHOP_URL"`, `url: "SHOP_URL/production"`))).Want(200)
	approveMany(w, agent, 9, "addresses.verify", price("1"))
	Equal(t, "after nine of each", insightKinds(w), "")
	approveMany(w, agent, 1, "addresses.verify", price("1"))
	suggested(w)
}
