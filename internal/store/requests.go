package store

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/countersign-gate/countersign/internal/action"
	"github.com/countersign-gate/countersign/internal/fault"
	"github.com/countersign-gate/countersign/internal/identity"
	"github.com/countersign-gate/countersign/internal/paging"
)

var zeroTime time.Time

// Request is a held action's place in the Inbox.
type Request struct {
	OpenedAt  time.Time
	ExpiresAt time.Time
	SettledAt time.Time
	Routing   Routing
	Answers   []Answer
}

// Routing says who is asked.
type Routing struct {
	// Steps is the list of approvers, and Step the last one reached.
	Steps [][]string `json:"steps"`
	Step  int        `json:"step"`
}

// Answer is one person's word on a request.
type Answer struct {
	Answer string    `json:"answer"`
	By     string    `json:"by"`
	At     time.Time `json:"at"`
}

// The two answers.
const (
	Approve = "approve"
	Reject  = "reject"
)

// Due names an action in some workspace whose time has come.
type Due struct {
	Workspace string
	ID        string
}

func scanDue(row scanner) (d Due, err error) {
	err = row.Scan(&d.Workspace, &d.ID)
	return d, err
}

// WriteEach takes a step on each action, in one transaction for each workspace. No workspace waits for another.
func (s *Store) WriteEach(ctx context.Context, due []Due, step func(*Tx, *Action) error) error {
	byWorkspace := map[string][]string{}
	for _, d := range due {
		byWorkspace[d.Workspace] = append(byWorkspace[d.Workspace], d.ID)
	}
	var group errgroup.Group
	for workspace, ids := range byWorkspace {
		group.Go(func() error {
			return s.Write(ctx, workspace, func(tx *Tx) error {
				for _, id := range ids {
					a, err := tx.Action(id)
					if err == nil {
						err = step(tx, a)
					}
					if err != nil {
						return err
					}
				}
				return nil
			})
		})
	}
	return group.Wait()
}

// DueRequests lists open requests, in every workspace, that have reached a deadline.
func (s *Store) DueRequests(ctx context.Context, limit int) ([]Due, error) {
	return selectAll(ctx, s.db, scanDue, `SELECT workspace, id FROM requests WHERE settled_at = 0 AND due_at <= ? ORDER BY due_at LIMIT ?`,
		micros(s.Now()), limit)
}

// OpenRequests lists the held actions in the order proposed.
func (r *Reader) OpenRequests(page paging.Query) (paging.List[*Action], error) {
	return r.pageOfActions(page, 0, actionColumns+`FROM requests r JOIN actions a ON a.id = r.id
		WHERE r.workspace = ? AND r.settled_at = 0 AND r.expires_at > ? AND r.seq > ? ORDER BY r.seq LIMIT ?`, r.Workspace, micros(r.Now))
}

func (tx *AgentTx) openRequest(a *Action) error {
	if err := tx.saveRequest(a); err != nil {
		return err
	}
	return tx.countRequests(a.Delegation, 1)
}

func (tx *AgentTx) settleRequest(a *Action) error {
	a.Request.SettledAt = tx.Now
	if err := tx.saveRequest(a); err != nil {
		return err
	}
	return tx.countRequests(a.Delegation, -1)
}

func (tx *AgentTx) saveRequest(a *Action) error {
	request := a.Request
	routing, err := encode(request.Routing)
	if err != nil {
		return err
	}
	answers, err := encode(request.Answers)
	if err != nil {
		return err
	}
	return tx.exec(`INSERT INTO requests (workspace, id, seq, delegation, opened_at, expires_at, due_at, settled_at, routing, answers)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET opened_at = excluded.opened_at,
		expires_at = excluded.expires_at, due_at = excluded.due_at, settled_at = excluded.settled_at,
		routing = excluded.routing, answers = excluded.answers`,
		tx.Workspace, a.ID, a.Seq, a.Delegation, micros(request.OpenedAt), micros(request.ExpiresAt), micros(request.ExpiresAt),
		micros(request.SettledAt), routing, answers)
}

// Withdraw takes a request back for the agent that made it.
func (tx *AgentTx) Withdraw(by identity.Agent, a *Action) error {
	return tx.withdraw(by.Actor(), a, "")
}

func (tx *AgentTx) withdraw(actor string, a *Action, why string) error {
	return tx.move(a, action.Withdrawn, a.row("request.withdrawn", actor), noted(why))
}

// Expire records that nobody answered in time.
func (tx *AgentTx) Expire(a *Action) error {
	return tx.move(a, action.Expired, a.row("request.expired", identity.Gateway), nil)
}

// Approve releases a held action in a person's name. It must bring its reservation.
func (tx *Tx) Approve(by identity.Person, a *Action, note string) error {
	a.Approved, a.TriesLeft, a.DueAt = true, Tries, zeroTime
	return tx.answer(by, a, Approve, action.Queued, note)
}

// Reject settles a request against the agent, and remembers it so that the same is not asked again at once.
func (tx *Tx) Reject(by identity.Person, a *Action, note string) error {
	if err := tx.noteRejection(a); err != nil {
		return err
	}
	return tx.answer(by, a, Reject, action.Rejected, note)
}

func (tx *Tx) answer(by identity.Person, a *Action, answer string, to action.State, note string) error {
	a.Request.Answers = append(a.Request.Answers, Answer{Answer: answer, By: by.Email, At: tx.Now})
	row := a.row("request.answered", by.Actor())
	row.Digest, row.Details = a.Digest, map[string]string{"answer": answer}
	return tx.move(a, to, row, noted(note))
}

func noted(note string) *Outcome {
	if note == "" {
		return nil
	}
	return &Outcome{Note: note}
}

// NoSuchRequest is the answer for an action that was never held.
func NoSuchRequest(id string) error {
	return fault.New(fault.NotFound, "the action %q was never held, so it has no request", id)
}
