package store

import (
	"context"
	"database/sql"
	"slices"
	"strings"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
)

// earlierRequest is what tells who was asked about a request from before schema 10.
type earlierRequest struct {
	workspace, id, delegation, delegator string
	// at is when it was settled, or else when it expires.
	at      time.Time
	routing action.Routing
	answers []action.Answer
	// facts is nil if it has been erased.
	facts *action.Facts
}

func scanEarlierRequest(row sqldb.Row, r *earlierRequest) error {
	var content payload[struct {
		Facts *action.Facts `json:"facts"`
	}]
	err := row.Scan(&r.workspace, &r.id, &r.delegation, &r.delegator, asTime{&r.at}, jsonOf(&r.routing), jsonOf(&r.answers), jsonOf(&content))
	r.facts = content.Data.Facts
	return err
}

// fillAsked enters the requests that were stored before schema 10 in the table asked.
func fillAsked(ctx context.Context, tx *sql.Tx) error {
	people, err := queryAll(ctx, tx, func(row sqldb.Row, p *identity.Account) error {
		return row.Scan(&p.Workspace, &p.ID, &p.Email, &p.Role)
	}, `SELECT workspace, id, email, role FROM people WHERE password <> ''`)
	if err != nil {
		return err
	}
	for after := ""; ; {
		batch, err := queryAll(ctx, tx, scanEarlierRequest, `SELECT r.workspace, r.id, r.delegation, d.delegator_id,
			CASE WHEN r.settled_at = 0 THEN r.expires_at ELSE r.settled_at END, r.routing, r.answers,
			(SELECT body FROM payloads WHERE workspace = a.workspace AND seq = a.content_seq)
			FROM requests r JOIN actions a ON a.id = r.id JOIN delegations d ON d.id = r.delegation
			WHERE r.id > $1 ORDER BY r.id LIMIT 500`, after)
		if err != nil || len(batch) == 0 {
			return err
		}
		for _, r := range batch {
			for _, person := range r.askedAmong(people) {
				if _, err := tx.ExecContext(ctx, `INSERT INTO asked (person, delegation, id, workspace) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`,
					person, r.delegation, r.id, r.workspace); err != nil {
					return err
				}
			}
			after = r.id
		}
	}
}

// askedAmong returns the ids of those who answered, and of those whom the steps name, going by today's roles.
func (r earlierRequest) askedAmong(people []identity.Account) (ids []string) {
	// Ids begin with the time, which tells who came later.
	const timeDigits = 12
	thereAt := func(p identity.Account, at time.Time) bool {
		return p.ID[:min(timeDigits, len(p.ID))] <= NewID(at)[:timeDigits]
	}
	people = slices.DeleteFunc(slices.Clone(people), func(p identity.Account) bool { return p.Workspace != r.workspace || !thereAt(p, r.at) })
	adminsOnly := r.facts == nil || r.facts.Has(action.Admin)
	lists := r.routing.Named
	if lists == nil {
		lists = []action.RuleApprovers{{Steps: r.routing.Steps, Step: r.routing.Step}}
	}
	// These are the rules of schema 10, which must not follow later changes to package approval.
	reached := func(list action.RuleApprovers) []string {
		return slices.Concat(list.Steps[:min(list.Step+1, len(list.Steps))]...)
	}
	names := func(list action.RuleApprovers, p identity.Account) bool {
		return p.Role.AtLeast(identity.Member) && (!adminsOnly || p.Role.AtLeast(identity.Admin)) && slices.ContainsFunc(reached(list), func(name string) bool {
			return name == "delegator" && p.ID == r.delegator || name == "role:"+string(p.Role) || strings.EqualFold(name, p.Email)
		})
	}
	approves := func(list action.RuleApprovers, p identity.Account) bool {
		return names(list, p) || p.Role.AtLeast(identity.Admin) && (list.Rule == "" || slices.Contains(reached(list), "role:admin"))
	}
	passing := func(test func(action.RuleApprovers, identity.Account) bool, among []identity.Account, lists ...action.RuleApprovers) []identity.Account {
		return slices.DeleteFunc(slices.Clone(among), func(p identity.Account) bool {
			return !slices.ContainsFunc(lists, func(list action.RuleApprovers) bool { return test(list, p) })
		})
	}
	asked := passing(names, people, lists...)
	if len(asked) < max(r.routing.Quorum, 1) || slices.ContainsFunc(r.routing.Named, func(list action.RuleApprovers) bool {
		return len(passing(approves, asked, list)) < max(list.Quorum, 1)
	}) {
		asked = passing(approves, people, lists...)
	}
	for _, p := range people {
		if slices.Contains(asked, p) || r.routing.Unapprovable && p.Role.AtLeast(identity.Admin) ||
			slices.ContainsFunc(r.answers, func(a action.Answer) bool { return a.By == p.Email && thereAt(p, a.At) }) {
			ids = append(ids, p.ID)
		}
	}
	return ids
}
