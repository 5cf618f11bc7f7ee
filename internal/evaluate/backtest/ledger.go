package backtest

import (
	"cmp"
	"crypto/sha256"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/evaluate/policy"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// key stands for a contact, record, account or mark. It is short, because there may be millions.
type key [12]byte

func keyOf(parts ...string) key {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return key(sum[:len(key{})])
}

// ledger is the store's ledgers in memory, as they stand under one file.
type ledger struct {
	file *workspace.File
	// ids tells an agent from an earlier one of its name. Both ledgers share it.
	ids    map[string]string
	noted  map[key]struct{}
	makers map[key]key
	spend  map[key]map[string]action.Amount
	// open holds the actions that can still change a ledger.
	open map[string]deed
}

// deed is an action that has been held or released.
type deed struct {
	name, agent, delegation, target string
	connection
	parameters jsontext.Value
	facts      action.Facts
	cap        *action.Amount
	// checkpoint says that its card showed an 80% mark.
	checkpoint, released, approved, uncertain bool
	// assumed says that it was held, and would now have run whatever people said.
	assumed  bool
	reserved charge
	// leftAt is the row that has the parameters and the lists of facts, if they were too large to keep.
	leftAt int64
	// These say which are the candidate's, and not as recorded.
	candidatesFacts, candidatesParameters bool
}

func (d deed) succeedsIn(state action.State) bool {
	return state == action.Succeeded || d.assumed && (state == action.Rejected || state == action.Expired || state == action.Withdrawn)
}

// free reports whether the action is a read that no budget counts.
func (d deed) free() bool { return d.facts.OnlyReads() && d.facts.Cost == nil }

type charge struct {
	accounts []key
	day      string
	amount   action.Amount
}

func newLedger(file *workspace.File, ids map[string]string) *ledger {
	return &ledger{file, ids, map[key]struct{}{}, map[key]key{}, map[key]map[string]action.Amount{}, map[string]deed{}}
}

// account names an agent in the ledgers. One that only the candidate has goes by its name.
func (l *ledger) account(agent string) string { return cmp.Or(l.ids[agent], agent) }

// recap gives a delegation's open actions its new cap, since an approval passes the mark of the cap as it then is.
func (l *ledger) recap(delegation string, limit *action.Amount) {
	for id, d := range l.open {
		if d.delegation == delegation {
			d.cap = limit
			l.open[id] = d
		}
	}
}

func (l *ledger) has(parts ...string) bool {
	_, found := l.noted[keyOf(parts...)]
	return found
}

// budget is one cap, as decide.Budgets finds it.
type budget struct {
	action.BudgetState
	cap  action.Amount
	mark key
}

func (l *ledger) budgets(d deed, now time.Time) (all []budget) {
	read := func(agent, account, fromDay string, limit action.Amount) {
		b := budget{action.BudgetState{Agent: agent}, limit, keyOf("mark", account, fromDay, limit.String())}
		for day, amount := range l.spend[keyOf(account, l.file.Currency)] {
			if day >= fromDay {
				b.Spent = b.Spent.Add(amount)
			}
		}
		_, b.CheckpointPassed = l.noted[b.mark]
		all = append(all, b)
	}
	for agent := l.file.Agents[d.agent]; agent != nil; agent = agent.Within {
		if agent.Budget != nil {
			read(agent.Name, l.account(agent.Name), store.Day(agent.Budget.Start(now, l.file.Location).In(l.file.Location)), agent.Budget.Cap)
		}
	}
	if d.cap != nil {
		read("", d.delegation, "", *d.cap)
	}
	return all
}

// rebuild replaces the parts of a recorded state that earlier verdicts brought about.
func (l *ledger) rebuild(state action.PolicyState, d deed, now time.Time) action.PolicyState {
	state.Contacted, state.Created, state.Budgets = nil, nil, nil
	for _, destination := range d.facts.Outside {
		if l.has("contact", d.delegation, destination, string(d.identity)) ||
			(d.asAtUpgrade || store.MeansTheSameEverywhere(destination)) && l.has("contact", d.delegation, destination, "") {
			state.Contacted = append(state.Contacted, destination)
		}
	}
	for _, record := range d.facts.Changes {
		if l.makers[d.recordKey(record)] == keyOf(l.account(d.agent)) {
			state.Created = append(state.Created, record)
		}
	}
	if d.free() {
		return state
	}
	for _, b := range l.budgets(d, now) {
		state.Budgets = append(state.Budgets, b.BudgetState)
	}
	return state
}

func (d deed) recordKey(r action.Record) key {
	return keyOf(r.Connector, r.Kind, r.ID, string(d.identity))
}

func (l *ledger) charge(d deed, amount action.Amount, now time.Time) charge {
	if amount == 0 {
		return charge{}
	}
	c := charge{[]key{keyOf(d.delegation, l.file.Currency)}, store.Day(now.In(l.file.Location)), amount}
	for agent := l.file.Agents[d.agent]; agent != nil; agent = agent.Within {
		c.accounts = append(c.accounts, keyOf(l.account(agent.Name), l.file.Currency))
	}
	for _, account := range c.accounts {
		if l.spend[account] == nil {
			l.spend[account] = map[string]action.Amount{}
		}
		l.spend[account][c.day] = l.spend[account][c.day].Add(amount)
	}
	return c
}

func (l *ledger) giveBack(d *deed) {
	for _, account := range d.reserved.accounts {
		l.spend[account][d.reserved.day] -= d.reserved.amount
	}
	d.reserved = charge{}
}

// release reserves an action's cost. A person's release also passes the marks that they were shown.
func (l *ledger) release(d *deed, byPerson bool, now time.Time) {
	l.giveBack(d)
	cost, _ := d.facts.CostIn(l.file.Currency)
	d.reserved, d.released, d.approved = l.charge(*d, cost, now), true, d.approved || byPerson
	if byPerson && d.checkpoint {
		for _, b := range l.budgets(*d, now) {
			if policy.ReachesCheckpoint(b.cap, b.Spent) {
				l.noted[b.mark] = struct{}{}
			}
		}
	}
}

// succeed enters an action's effects, as the store does.
func (l *ledger) succeed(d deed, result jsontext.Value) {
	if d.approved && d.facts.Has(action.ExternalSend) {
		for _, destination := range d.facts.Outside {
			under := d.identity
			if d.beforeUpgrade || store.MeansTheSameEverywhere(destination) {
				under = ""
			}
			l.noted[keyOf("contact", d.delegation, destination, string(under))] = struct{}{}
		}
	}
	spec := l.file.Actions[d.name]
	if spec == nil || !l.file.HasTarget(d.name, d.target) || spec.Deletes() {
		for _, record := range d.facts.Changes {
			delete(l.makers, d.recordKey(record))
		}
		return
	}
	created, _ := spec.Created(d.parameters, result, d.facts)
	for _, record := range created {
		l.makers[d.recordKey(record)] = keyOf(l.account(d.agent))
	}
}

// follow applies what a later row says of an action.
func (l *ledger) follow(row store.Past, outcome *store.Outcome) {
	d, known := l.open[row.TraceID]
	if !known {
		return
	}
	d.uncertain = d.uncertain || row.Reason == action.CodeUnknown || row.Reason == action.CodeToolError
	state := action.State(row.State)
	switch {
	case row.Event == "request.answered" && state == action.Queued && !d.released, row.Event == "dead_letter.retried":
		l.release(&d, true, row.Time)
	case row.Event == "dead_letter.done" && d.reserved.amount == 0:
		l.release(&d, false, row.Time)
	case row.Event == "request.reopened":
		if d.released = false; !d.uncertain {
			l.giveBack(&d)
		}
	}
	if d.succeedsIn(state) {
		l.succeed(d, outcome.Result)
	} else if state.Final() && !d.uncertain {
		l.giveBack(&d)
	}
	deadLetter := (state == action.Failed || state == action.Unknown) && row.Event != "dead_letter.dismissed" && !d.facts.OnlyReads()
	if !state.Final() || deadLetter {
		l.open[row.TraceID] = d
	} else {
		delete(l.open, row.TraceID)
	}
}
