package testbed

import (
	"context"

	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/manage/audit"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// verifyAtEnd makes every test a test that verifying does not cry wolf. It reads the database itself, since by now the
// servers have stopped.
func (w *World) verifyAtEnd(location string) {
	if w.Owner == nil || w.tampered.Load() || w.T.Failed() || w.T.Skipped() {
		return
	}
	// A test may have moved on to a restored file, or reached PostgreSQL through a link that is gone.
	if !sqldb.IsPostgres(location) {
		location = w.DB
	}
	ctx := context.Background()
	s, err := store.Open(ctx, location, store.Options{Now: w.Clock.Now, Alongside: true})
	Must(w.T, err)
	defer func() { Must(w.T, s.Close()) }()
	workspaces, err := s.Workspaces(ctx)
	Must(w.T, err)
	for _, id := range workspaces {
		got, err := (&audit.Service{Store: s}).Verify(ctx, identity.Person{Account: identity.Account{Workspace: id, Role: identity.Owner}})
		if err != nil || !got.OK {
			w.T.Errorf("the trail of %s does not verify at the end of the test: %s %v", id, got.Problem, err)
		}
	}
}
