package inbox

import (
	"context"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/base/paging"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// Task is work that an agent has assigned to a person.
type Task struct {
	TraceID    string    `json:"trace_id"`
	Title      string    `json:"title"`
	Body       string    `json:"body"`
	Agent      string    `json:"agent"`
	Delegation string    `json:"delegation"`
	ProposedAt time.Time `json:"proposed_at"`
}

func taskOf(a *store.Action) (Task, error) {
	var written struct {
		Title string `json:"title"`
		Body  string `json:"body"`
	}
	err := json.Unmarshal(a.Content.Parameters, &written)
	return Task{TraceID: a.ID, Title: written.Title, Body: written.Body, Agent: a.Agent, Delegation: a.Delegation, ProposedAt: a.ProposedAt}, err
}

// Tasks lists the open to-dos, oldest first.
func (in *Inbox) Tasks(ctx context.Context, caller identity.Caller, page paging.Query) (paging.List[Task], error) {
	actions, err := read(ctx, in, caller, func(view *store.Reader) (paging.List[*store.Action], error) { return view.OpenTasks(page) })
	if err != nil {
		return paging.List[Task]{}, err
	}
	return paging.Map(actions, taskOf)
}

// CloseTask marks a to-do as done.
func (in *Inbox) CloseTask(ctx context.Context, by identity.Person, id string) (task Task, err error) {
	err = in.Store.WriteAs(ctx, by, identity.Member, func(tx *store.Tx) error {
		a, err := tx.Action(id)
		if err != nil {
			return err
		}
		if err := tx.CloseTask(by, a); err != nil {
			return err
		}
		task, err = taskOf(a)
		return err
	})
	return task, err
}
