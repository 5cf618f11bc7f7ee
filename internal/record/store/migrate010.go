package store

import (
	"context"
	"database/sql"
	"slices"
	"strings"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/evaluate/approval"
)

// earlierRequest is what tells who was asked about a request from before schema 10.
type earlierRequest struct {
	workspace, id, delegation, delegator string
	// at is when it was settled, or else when it expires.
	at      time.Time
	routing approval.Routing
	answers []Answer
	// facts is nil if it has been erased.
	facts *action.Facts
}

func scanEarlierRequest(row scanner) (r earlierRequest, err error) {
	var content payload[struct {
		Facts *action.Facts `json:"facts"`
	}]
	err = row.Scan(&r.workspace, &r.id, &r.delegation, &r.delegator, asTime{&r.at}, jsonOf(&r.routing), jsonOf(&r.answers), jsonOf(&content))
	r.facts = content.Data.Facts
	return r, err
}

// fillAsked enters the requests that were stored before schema 10 in the table asked.
func fillAsked(ctx context.Context, tx *sql.Tx) error {
	people, err := queryAll(ctx, tx, func(row scanner) (p identity.Account, err error) {
		err = row.Scan(&p.Workspace, &p.ID, &p.Email, &p.Role)
		return p, err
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
				if _, err := tx.ExecContext(ctx, strings.Replace(insertAsked, "?, ?, ?, ?", "$1, $2, $3, $4", 1), person, r.delegation, r.id, r.workspace); err != nil {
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
	panel := approval.Panel{AdminsOnly: r.facts == nil || r.facts.Has(action.Admin)}
	for _, p := range people {
		if p.Role.AtLeast(identity.Member) {
			panel.People = append(panel.People, approval.Person{
				Email: p.Email, Role: string(p.Role), Admin: p.Role.AtLeast(identity.Admin), Delegator: p.ID == r.delegator,
			})
		}
	}
	asked := askedBy(panel, r.routing)
	for _, p := range people {
		if slices.Contains(asked, p.Email) || slices.ContainsFunc(r.answers, func(a Answer) bool { return a.By == p.Email && thereAt(p, a.At) }) {
			ids = append(ids, p.ID)
		}
	}
	return ids
}
