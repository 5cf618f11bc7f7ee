package dispatch

import (
	"context"
	"maps"
	"slices"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/evaluate/decide"
	"github.com/countersign-gate/countersign/internal/evaluate/policy"
	"github.com/countersign-gate/countersign/internal/execute/internal/connector"
	"github.com/countersign-gate/countersign/internal/execute/internal/mcpconn"
	"github.com/countersign-gate/countersign/internal/record/store"
)

const toolChangedNotice = "Its tool no longer says that it is read-only, and the operator has yet to look."

// toolStatusOf returns the recorded status of the tool that a released action reads with. One that a person released knowing
// of the change is no read, and has none.
func toolStatusOf(tx *store.Tx, a *store.Action) (store.ToolStatus, error) {
	current, err := tx.Policy()
	if err != nil || !a.Content.Facts.OnlyReads() {
		return store.ToolUnmarked, err
	}
	return tx.ToolStatus(current.File, a.Name)
}

// hintCheck returns what a try must find in the server's list before it sends a read, or nil.
func hintCheck(tx *store.Tx, a *store.Action, status store.ToolStatus) *connector.HintCheck {
	if a.Content.Via != workspace.MCP || !a.Content.Facts.OnlyReads() || tx.Ungoverned() {
		return nil
	}
	return &connector.HintCheck{
		NeedsList: status == store.ToolReadOnly,
		Allows:    func(hint action.ReadOnlyHint) bool { return status.After(hint) != store.ToolChanged },
	}
}

// holdChangedTool deals with a queued read whose tool has changed.
func holdChangedTool(tx *store.Tx, a *store.Action) error {
	reason := action.Failure{Code: string(store.ConnectorChanged), Message: toolChangedNotice}
	delegation, err := tx.DelegationOf(a)
	if err != nil {
		return err
	}
	if a.IsLookup() || delegation.State.Ended() && !a.Uncertain {
		return tx.Stop(a, reason)
	}
	content := &a.Content
	// An action of the first release has none of its own, and its new digest must cover one.
	if content.Identity, err = tx.IdentityOf(a); err != nil {
		return err
	}
	content.First, content.Verdict = new(content.FirstVerdict()), policy.HoldChangedTool(content.Verdict)
	content.Facts, content.State.ToolChanged = policy.WithChangedTool(content.Facts), true
	if err := tx.Reseal(a); err != nil {
		return err
	}
	if a.Uncertain {
		return tx.DeadLetterChangedTool(a, reason)
	}
	request, err := decide.Route(&tx.Reader, a)
	if err != nil {
		return err
	}
	return tx.HoldChangedTool(a, request)
}

// requeueIfToolChanged records what a try saw of its tool. A read that was not sent for that, or that may have run
// and may not have been a read, goes back to the queue, where [holdChangedTool] finds it.
func requeueIfToolChanged(tx *store.Tx, a *store.Action, answer connector.Answer) (requeued bool, err error) {
	if a.Content.Via != workspace.MCP {
		return false, nil
	}
	if err := tx.NoteHint(a.Name, answer.Hint); err != nil || answer.Outcome == connector.Done {
		return false, err
	}
	status, err := toolStatusOf(tx, a)
	uncertain := a.Uncertain || answer.Outcome == connector.Unknown
	if err != nil || !answer.Withheld && (status != store.ToolChanged || !uncertain) {
		return false, err
	}
	failure := action.Failure{Code: action.CodeNotDone, Message: answer.Message}
	if answer.Outcome == connector.Unknown {
		failure.Code, a.Uncertain = action.CodeUnknown, true
	}
	return true, tx.Requeue(a, failure, 0)
}

// recordHints records a whole listing, so that a change is known before anyone calls the tool.
func (d *Dispatcher) recordHints(ctx context.Context, id store.Queue, file *workspace.File, listing *mcpconn.Listing) error {
	view := d.store.Read(ctx, id.Workspace)
	var changed []string
	for _, name := range slices.Sorted(maps.Keys(file.Actions)) {
		if tool, isRead := file.ToolOf(name); isRead && tool.Connector == id.Name && !view.Ungoverned() {
			status, err := view.ToolStatus(file, name)
			if err != nil {
				return err
			} else if status.After(listing.Hints[tool.Name]) != status {
				changed = append(changed, name)
			}
		}
	}
	return d.store.WriteInSteps(ctx, id.Workspace, changed, func(tx *store.Tx, name string) error {
		current, err := tx.Policy()
		if err != nil {
			return err
		}
		if tool, _ := current.ToolOf(name); tool.Connector == id.Name {
			return tx.NoteHint(name, listing.Hints[tool.Name])
		}
		return nil
	})
}
