package store

import (
	"cmp"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/base/paging"
)

// FileTask completes a released tasks.create by putting its to-do in the Inbox.
func (tx *AgentTx) FileTask(a *Action) error {
	if a.Name != action.CreateTask {
		return fmt.Errorf("%s is not a task", a.Name)
	}
	if err := tx.exec(`INSERT INTO tasks (workspace, id, seq, delegation) VALUES (?, ?, ?, ?)`, tx.Workspace, a.ID, a.Seq, a.Delegation); err != nil {
		return err
	}
	return tx.recordEnd(a, action.Succeeded, Outcome{Result: jsontext.Value(`{"filed":true}`)})
}

// SkipGrant completes a scopes.request under the local gate, where no scope is needed and nobody can grant one.
func (tx *AgentTx) SkipGrant(a *Action) error {
	return tx.recordEnd(a, action.Succeeded, Outcome{Result: jsontext.Value(`{"granted":false}`), Note: "Nothing checks scopes here."})
}

// OpenTasks lists the to-dos that nobody has done, oldest first.
func (r *Reader) OpenTasks(page paging.Query) (paging.List[*Action], error) {
	return r.pageOfActions(page, 0, selectTasks+r.only(actionInReach("t"))+`t.workspace = ? AND t.seq > ? ORDER BY t.seq LIMIT ?`, r.Workspace)
}

const selectTasks = actionColumns + `FROM tasks t JOIN actions a ON a.id = t.id LEFT JOIN requests r ON r.id = a.id WHERE `

// OpenTasksOf is [Reader.OpenTasks] for one delegation.
func (r *Reader) OpenTasksOf(d Delegation, page paging.Query) (paging.List[*Action], error) {
	return r.pageOfActions(page, 0, selectTasks+r.only(actionInReach("t"))+`t.delegation = ? AND t.seq > ? ORDER BY t.seq LIMIT ?`, d.ID)
}

// TaskOpen reports whether an action is a to-do that nobody has done.
func (r *Reader) TaskOpen(id string) (bool, error) {
	_, open, err := selectOne(r.ctx, r.q, scanValue[string], `SELECT id FROM tasks WHERE workspace = ? AND id = ?`, r.Workspace, id)
	return open, err
}

// CloseTask records that a person has done a to-do.
func (tx *Tx) CloseTask(by identity.Person, a *Action) error {
	if open, err := tx.TaskOpen(a.ID); err != nil || !open {
		return cmp.Or[error](err, fault.New(fault.Settled, "this is not an open to-do: someone may have done it already"))
	}
	if err := tx.update(`DELETE FROM tasks WHERE workspace = ? AND id = ?`, tx.Workspace, a.ID); err != nil {
		return err
	}
	return tx.record(a.row("task.done", by.Actor()))
}
