package testbed

import (
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/countersign-gate/countersign/internal/manage/account"
	"github.com/countersign-gate/countersign/internal/record/signer"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// Restore does to the world's database what `countersign restore` does. backup is empty for --in-place.
func (w *World) Restore(backup string) []store.Restored {
	w.T.Helper()
	var done signer.Restoration
	Must(w.T, store.OpenToRestore(w.T.Context(), backup, w.DB, store.Options{Now: w.Clock.Now}, func(s *store.Store) (err error) {
		done, err = signer.Restore(w.T.Context(), s, signer.Location{DB: w.DB, Key: w.TrailKey}, false)
		return err
	}))
	return done.Workspaces
}

// Confirm confirms the people of a restored workspace by a link's code, and signs each in with [Password]. The first
// owner comes first.
func (c *Client) Confirm(code string, others ...string) (signedIn []*Client) {
	c.T.Helper()
	confirmation := account.Confirmation{Code: code}
	for _, email := range append([]string{OwnerEmail}, others...) {
		confirmation.People = append(confirmation.People, account.Confirmed{Email: email})
	}
	body, err := json.Marshal(confirmation)
	Must(c.T, err)
	for _, person := range As[account.Roster](c.Post("/v1/restore/confirm", string(body))).People {
		next := *c
		next.Token = As[account.Session](c.Post("/v1/invites/accept", fmt.Sprintf(`{"invite":%q,"password":%q}`, person.Invite, Password))).Token
		signedIn = append(signedIn, &next)
	}
	return signedIn
}

// ConfirmOwner confirms the first owner alone, by the link that the server issued when it started, and signs them in.
func (w *World) ConfirmOwner() {
	w.T.Helper()
	Equal(w.T, "workspaces to confirm", len(w.Unconfirmed), 1)
	w.Owner = w.Client("").Confirm(w.Unconfirmed[0].Code)[0]
}
