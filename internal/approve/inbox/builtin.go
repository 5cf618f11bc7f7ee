package inbox

import (
	"bytes"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/evaluate/decide"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// completeBuiltIn carries out an approved action that needs no connector, in the transaction that released it.
func completeBuiltIn(tx *store.Tx, by identity.Person, a *store.Action, g grant) error {
	switch a.Name {
	case action.CreateTask:
		return tx.FileTask(a)
	case action.RequestScope:
		return g.apply(tx, by, a)
	default:
		return nil
	}
}

// grant is the file with the scope that some parameters ask for, or why there can be none.
type grant struct {
	parameters jsontext.Value
	widened    *store.NewVersion
	err        error
}

// prepareGrant compiles the new file, which is too slow to do under the lock.
func prepareGrant(view *store.Reader, current store.Policy, a *store.Action, parameters jsontext.Value) grant {
	g := grant{parameters: parameters}
	if a.Name != action.RequestScope {
		return g
	}
	var asked struct {
		Scope string `json:"scope"`
	}
	if g.err = json.Unmarshal(parameters, &asked); g.err != nil {
		return g
	}
	if file, err := current.WithScope(a.Agent, asked.Scope); err != nil {
		g.err = blocked(a, "the scope cannot be granted: %v", err)
	} else {
		g.widened, g.err = view.PrepareVersion(current, file)
	}
	return g
}

func (g grant) apply(tx *store.Tx, by identity.Person, a *store.Action) error {
	if g.err != nil {
		return g.err
	}
	if !bytes.Equal(g.parameters, a.Content.Parameters) {
		return blocked(a, "it has just been edited: look at it again")
	}
	if _, err := tx.StoreVersion(by.Actor(), g.widened); err != nil {
		return err
	}
	return decide.Finish(tx, a, action.Succeeded, store.Outcome{Result: jsontext.Value(`{"granted":true}`)})
}
