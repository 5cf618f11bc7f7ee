package store

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/record/ledger"
)

// ToolStatus is what is known of an MCP tool that the file takes for a read. The ledger keeps it, for every node.
type ToolStatus string

// The statuses.
const (
	// ToolUnmarked has never said whether it is read-only.
	ToolUnmarked ToolStatus = ""
	// ToolReadOnly said that it is, when it was imported or last listed.
	ToolReadOnly ToolStatus = "read_only"
	// ToolChanged now says that it is not, and no operator has looked.
	ToolChanged ToolStatus = "changed"
	// ToolAccepted says that it is not, and an operator takes it for a read all the same.
	ToolAccepted ToolStatus = "accepted"
)

// After returns the status once the tool has been listed with this hint. No listing ends a hold.
func (s ToolStatus) After(hint action.ReadOnlyHint) ToolStatus {
	switch {
	case s == ToolChanged, hint == action.HintUnseen:
		return s
	case hint == action.HintTrue:
		return ToolReadOnly
	case s == ToolReadOnly, s == ToolUnmarked && hint == action.HintFalse:
		return ToolChanged
	}
	return s
}

const toolSubjectPrefix = "read-only "

func toolEntry(tool workspace.Tool) ledger.Entry {
	return ledger.Entry{"tool", tool.Connector, tool.Name}
}

func toolSubject(tool workspace.Tool) string {
	return toolSubjectPrefix + tool.Connector + " " + tool.Name
}

// ToolStatus returns the status of the tool that an action reads with. For any other action it is [ToolUnmarked].
func (r *Reader) ToolStatus(file *workspace.File, name string) (ToolStatus, error) {
	tool, isRead := file.ToolOf(name)
	if !isRead || r.Ungoverned() {
		return ToolUnmarked, nil
	}
	value, found, err := r.findEntry(toolEntry(tool))
	if !found && file.ImportedAsRead(tool) {
		return ToolReadOnly, err
	}
	return ToolStatus(value), err
}

// NoteHint records what a listing says of an action's tool, and raises the insight if its calls must now wait.
func (tx *Tx) NoteHint(name string, hint action.ReadOnlyHint) error {
	current, err := tx.Policy()
	if err != nil {
		return err
	}
	tool, isRead := current.ToolOf(name)
	was, err := tx.ToolStatus(current.File, name)
	if err != nil || !isRead || tx.Ungoverned() || was.After(hint) == was {
		return err
	}
	if err := tx.putEntry(toolEntry(tool), string(was.After(hint))); err != nil || was.After(hint) != ToolChanged {
		return err
	}
	return tx.raise(Insight{Kind: ConnectorChanged, Subject: toolSubject(tool), Message: fmt.Sprintf(
		"The workspace file has %s as a read, but the tool %s of the connector %s no longer says that it is read-only. "+
			"Its calls wait for a person, and it makes no lookups, until the operator gives the action another risk "+
			"(countersign import mcp does) or dismisses this to say that it still only reads.", name, tool.Name, tool.Connector)})
}

// acceptTool ends the hold that an insight reports, if it reports one.
func (tx *Tx) acceptTool(by identity.Person, insight Insight) error {
	named, isTool := strings.CutPrefix(insight.Subject, toolSubjectPrefix)
	if insight.Kind != ConnectorChanged || !isTool {
		return nil
	}
	if !by.Operator {
		return fault.New(fault.Forbidden, "dismissing this lets the tool run as a read again, which only the operator can decide: ask them to look")
	}
	connector, name, _ := strings.Cut(named, " ")
	return tx.putEntry(toolEntry(workspace.Tool{Connector: connector, Name: name}), string(ToolAccepted))
}

// syncTools forgets the tools that are no longer taken for reads. It also keeps what an import noted in a comment
// that is gone, since anyone who edits the file can remove one.
func (tx *Tx) syncTools(before, now *workspace.File) error {
	if before == nil {
		return nil
	}
	reads := now.ReadTools()
	for tool := range before.ReadTools() {
		tx.meter.allow(Work{Statements: 3, Rows: 3})
		var err error
		if !reads[tool] {
			err = cmp.Or(tx.deleteEntries(toolEntry(tool)), tx.resolve(ConnectorChanged, toolSubject(tool)))
		} else if before.ImportedAsRead(tool) && !now.ImportedAsRead(tool) {
			var found bool
			if _, found, err = tx.findEntry(toolEntry(tool)); err == nil && !found {
				err = tx.putEntry(toolEntry(tool), string(ToolReadOnly))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// HoldChangedTool takes a queued read to the Inbox. Its content and digest must already say why.
func (tx *Tx) HoldChangedTool(a *Action, request *Request) error {
	if err := tx.AskAgain(a, request, "Its tool no longer says that it is read-only, so it is back in the Inbox."); err != nil {
		return err
	}
	return tx.RenewAfterLoss(a, request.Routing)
}

// DeadLetterChangedTool takes a queued read that may have run to the dead letter. Its content and digest must already say why.
func (tx *Tx) DeadLetterChangedTool(a *Action, reason action.Failure) error {
	if err := tx.Stop(a, reason); err != nil {
		return err
	}
	var routing action.Routing
	if a.Request != nil {
		routing = a.Request.Routing
	}
	return tx.replaceContent("request.renewed", identity.Gateway, a, routing)
}
