package demo

import (
	"bytes"
	"context"
	"crypto/rand"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/httpapi"
	"github.com/countersign-gate/countersign/internal/manage/account"
	"github.com/countersign-gate/countersign/internal/manage/delegation"
)

// step is one proposal of a scripted agent.
type step struct{ Agent, Action, Parameters, Context string }

var jobs = []delegation.NewDelegation{
	{Agent: "support", Title: "Answer this week’s returns"},
	{Agent: "operations", Title: "Prepare the autumn sale"},
	{Agent: "trainee", Title: "Tidy up order notes"},
}

// script puts a card for every entry of the floor in the Inbox, with a to-do and some things that needed nobody.
var script = []step{
	{"support", "messaging.send", `{"to":"Ann Okafor <ann@customer.example>","cc":"returns@acme.example","subject":"Your trail jacket",
		"body":"Hello Ann,\n\nI am sorry that the zip broke so soon. I have asked for a full refund of $189.00, and you need not send the jacket back.\n\nBest wishes,\nAcme Outfitters"}`,
		`{"why":"Ann wrote this morning, with a photo of the broken zip."}`},
	{"support", "payments.refund", `{"order_id":"A-1001","amount":18900,"reason":"The zip broke after two days"}`, `{"why":"The photo shows a factory fault."}`},
	{"support", "orders.change_address", `{"order_id":"A-1002","address":"18 Harbour Lane, Duluth"}`, ""},
	{"support", "tasks.create", `{"title":"Tell the maker about the zips","body":"Three trail jackets have come back this month with the same fault."}`, ""},
	{"support", "notes.create", `{"order_id":"A-1001","text":"Photo received"}`, ""},
	{"support", "payments.refund", `{"order_id":"A-1002","amount":745000}`, ""},
	{"support", "parcels.book", `{"carrier":"Corner Cargo","order_id":"A-1001"}`, ""},
	{"support", "parcels.book", `{"carrier":"Ghost Freight","order_id":"A-1002"}`, ""},
	{"operations", "posts.publish", `{"title":"The autumn sale starts Friday","text":"A fifth off every tent and stove, until Sunday night."}`, ""},
	{"operations", "contracts.sign", `{"supplier":"Northwind Tents","term":"12 months"}`, ""},
	{"operations", "partner.reserve_stock", `{"partner":"Northwind Tents","item":"Two-person tent","quantity":40}`, ""},
	{"operations", "apps.install", `{"app":"Coupon Cloud","license_key":"CC-7731-0942-5518"}`, ""},
	{"operations", "roles.grant", `{"person":"sam@acme.example","role":"manager"}`, ""},
	{"trainee", "tasks.create", `{"title":"Check my first note","body":"I would like to add a gift-wrap note to order A-1002."}`, ""},
	{"trainee", "notes.create", `{"order_id":"A-1002","text":"Gift wrap, please"}`, ""},
}

// play delegates the jobs, signs off all but the trainee, and runs the script.
func (d *demo) play(ctx context.Context, session account.Session) error {
	site := d.server.Site
	owner, err := site.Accounts.Person(ctx, session.Token)
	if err != nil {
		return err
	}
	for _, job := range jobs {
		made, err := site.Delegations.Create(ctx, owner, job)
		if err != nil {
			return err
		}
		d.keys[job.Agent] = made.Key
		if _, err = d.propose(ctx, step{job.Agent, "orders.get", `{"order_id":"A-1001"}`, ""}); err == nil && job.Agent != "trainee" {
			_, err = site.Admin.EndFirstRun(ctx, owner, job.Agent)
		}
		if err != nil {
			return err
		}
	}
	for _, s := range script {
		if _, err := d.propose(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

// propose calls the server as any agent would: over HTTP, with nothing but its key.
func (d *demo) propose(ctx context.Context, s step) (status action.Status, err error) {
	proposal := action.Proposal{Action: s.Action, Parameters: jsontext.Value(s.Parameters), IdempotencyKey: rand.Text()}
	if s.Context != "" {
		proposal.Context = jsontext.Value(s.Context)
	}
	body, err := json.Marshal(proposal)
	if err != nil {
		return status, fault.New(fault.Invalid, `the parameters are not valid JSON: write them as {"name": "value"}`)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, d.server.PublicURL+"/v1/actions", bytes.NewReader(body))
	if err != nil {
		return status, err
	}
	request.Header.Set("Authorization", "Bearer "+d.keys[s.Agent])
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return status, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusOK {
		err = json.UnmarshalRead(response.Body, &status)
		return status, err
	}
	var problem httpapi.Problem
	if err := json.UnmarshalRead(response.Body, &problem); err != nil {
		return status, err
	}
	return status, fault.New(fault.Invalid, "the server answered %d: %s", problem.Status, problem.Detail)
}
