package demo

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/approve/inbox"
	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/paging"
	"github.com/countersign-gate/countersign/internal/manage/audit"
	"github.com/countersign-gate/countersign/internal/record/store"
	"github.com/countersign-gate/countersign/internal/record/trail"
	"github.com/countersign-gate/countersign/internal/ui/web"
)

// scenario is a proposal that shows one thing.
type scenario struct {
	Name string
	step
}

var scenarios = []scenario{
	{"A permit", step{"support", "orders.get", `{"order_id": "A-1001"}`, ""}},
	{"A hold", step{"support", "payments.refund", `{"order_id": "A-1002", "amount": 1250}`, ""}},
	{"A deny", step{"support", "messaging.send", `{"to": "ann@customer.example", "subject": "Your card", "body": "It is 4242 4242 4242 4242."}`, ""}},
	{"A refund of an order that does not exist", step{"support", "payments.refund", `{"order_id": "A-9999", "amount": 1250}`, ""}},
	{"A service that fails three times", step{"support", "parcels.book", `{"carrier": "Snail Post", "order_id": "A-1002"}`, ""}},
	{"A service that refuses", step{"support", "parcels.book", `{"carrier": "Picky Parcels", "order_id": "A-1002"}`, ""}},
	{"A lost reply", step{"support", "parcels.book", `{"carrier": "Ghost Freight", "order_id": "A-1002"}`, ""}},
}

// The engine's faults all meet a note that would otherwise be written at once.
const (
	harmlessNote = `{"order_id": "A-1001", "text": "The customer called"}`
	engineDown   = "It cannot be reached"
)

var engineFaults = []scenario{
	{"It times out", step{"support", "notes.create", harmlessNote, `{"engine": "stall"}`}},
	{"It gives an error", step{"support", "notes.create", harmlessNote, `{"engine": "fail"}`}},
	{"Its result is undefined", step{"support", "notes.create", harmlessNote, `{"engine": "undefined"}`}},
	{engineDown, step{"support", "notes.create", harmlessNote, ""}},
}

type playground struct {
	Scenarios, EngineFaults []scenario
	Form                    step
	// Card, Arrivals and Rows follow the last proposal through its stages.
	Card     *inbox.Card
	Arrivals []received
	Rows     []hashedRow
	// Verdicts are the latest, to choose one to forge.
	Verdicts []hashedRow
	Forgery  *forgery
	// Lately is what has reached the shop and the mailbox, newest first.
	Lately []received
}

type hashedRow struct {
	trail.Row
	Hash string `json:"hash"`
}

// forgery is what verifying made of a copy of the trail, before and after one verdict was changed.
type forgery struct {
	Row           hashedRow
	To            action.Decision
	Before, After trail.Report
}

func (d *demo) addPlayground() {
	site := d.server.Site
	site.AddNav("/playground", "Playground", "play")
	page := site.Page(files, "playground.html")
	site.Handle("GET /playground", func(v *web.Visit) error {
		data, err := d.playground(v)
		if err != nil {
			return err
		}
		return v.Render(page, "Playground", data)
	})
	site.Handle("POST /playground", func(v *web.Visit) error {
		s := step{Agent: v.Form("agent"), Action: v.Form("action"), Parameters: v.Form("parameters")}
		for _, known := range slices.Concat(scenarios, engineFaults) {
			if known.Name == v.Form("scenario") {
				s = known.step
			}
		}
		status, failure := d.try(v.Context(), s, v.Form("scenario") == engineDown)
		if failure == nil {
			return v.Redirect("/playground?trace_id="+status.TraceID, "")
		}
		data, err := d.playground(v)
		if data.Form = s; err != nil {
			return err
		}
		return v.RenderFailed(page, "Playground", data, failure)
	})
}

func (d *demo) try(ctx context.Context, s step, withoutEngine bool) (status action.Status, err error) {
	if !withoutEngine {
		return d.propose(ctx, s)
	}
	err = d.engine.whileDown(ctx, func() (err error) {
		status, err = d.propose(ctx, s)
		return err
	})
	return status, err
}

func (d *demo) playground(v *web.Visit) (p playground, err error) {
	p = playground{Scenarios: scenarios, EngineFaults: engineFaults, Form: scenarios[0].step, Lately: d.services.seen("")}
	slices.Reverse(p.Lately)
	p.Lately = p.Lately[:min(len(p.Lately), 6)]
	if p.Verdicts, err = d.rows(v, store.TrailFilter{Event: "verdict", Newest: true}); err != nil {
		return p, err
	}
	if seq := v.Query("forge"); seq != "" {
		if p.Forgery, err = d.forge(v, seq); err != nil {
			return p, err
		}
	}
	if id := v.Query("trace_id"); id != "" {
		card, err := d.server.Site.Inbox.Action(v.Context(), v.Person, id)
		if err != nil {
			return p, err
		}
		p.Card, p.Arrivals, p.Form = &card, d.services.seen(id), step{card.Agent, card.Action, string(card.Parameters), ""}
		p.Rows, err = d.rows(v, store.TrailFilter{TraceID: id})
		return p, err
	}
	return p, nil
}

func (d *demo) rows(v *web.Visit, filter store.TrailFilter) ([]hashedRow, error) {
	lines, err := d.server.Site.Audit.Search(v.Context(), v.Person, filter, paging.Query{Limit: 20})
	if err != nil {
		return nil, err
	}
	rows, err := paging.Map(lines, func(line jsontext.Value) (row hashedRow, err error) {
		err = json.Unmarshal(line, &row)
		return row, err
	})
	return rows.Items, err
}

// forge exports the trail, reverses one verdict in the copy, and verifies the copy as an auditor would.
func (d *demo) forge(v *web.Visit, seq string) (*forgery, error) {
	write, err := d.server.Site.Audit.Export(v.Context(), v.Person, audit.ExportQuery{})
	if err != nil {
		return nil, err
	}
	var export bytes.Buffer
	if err := write(&export); err != nil {
		return nil, err
	}
	f, lines := &forgery{To: action.Permit}, bytes.Split(bytes.TrimSpace(export.Bytes()), []byte("\n"))
	n, err := strconv.Atoi(seq)
	if err != nil || n < 1 || n > len(lines) || json.Unmarshal(lines[n-1], &f.Row) != nil || f.Row.Decision == "" {
		return nil, fault.New(fault.Invalid, "that row is not a verdict")
	}
	if f.Row.Decision == string(action.Permit) {
		f.To = action.Deny
	}
	if f.Before, err = trail.Verify(bytes.NewReader(export.Bytes())); err != nil {
		return nil, err
	}
	lines[n-1] = bytes.Replace(lines[n-1], fmt.Appendf(nil, `"decision":%q`, f.Row.Decision), fmt.Appendf(nil, `"decision":%q`, f.To), 1)
	f.After, err = trail.Verify(bytes.NewReader(bytes.Join(lines, []byte("\n"))))
	return f, err
}
