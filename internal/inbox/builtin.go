package inbox

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/action"
	"github.com/countersign-gate/countersign/internal/identity"
	"github.com/countersign-gate/countersign/internal/store"
)

// completeBuiltIn carries out an approved action that needs no connector, in the transaction that released it.
func completeBuiltIn(tx *store.Tx, by identity.Person, a *store.Action) error {
	switch a.Name {
	case action.CreateTask:
		return tx.FileTask(a)
	case action.RequestScope:
		return grantScope(tx, by, a)
	default:
		return nil
	}
}

func grantScope(tx *store.Tx, by identity.Person, a *store.Action) error {
	var asked struct {
		Scope string `json:"scope"`
	}
	if err := json.Unmarshal(a.Content.Parameters, &asked); err != nil {
		return err
	}
	current, err := tx.Policy()
	if err != nil {
		return err
	}
	widened, err := current.WithScope(a.Agent, asked.Scope)
	if err != nil {
		return blocked(a, "the scope cannot be granted: %v", err)
	}
	if _, err := tx.StoreVersion(by.Actor(), widened); err != nil {
		return err
	}
	return tx.Finish(a, action.Succeeded, store.Outcome{Result: jsontext.Value(`{"granted":true}`)})
}
