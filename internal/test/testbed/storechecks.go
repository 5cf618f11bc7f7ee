package testbed

import (
	"context"
	"reflect"
	"sync"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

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

// asStored ignores what storing a value loses.
var asStored = cmp.Options{
	cmp.Exporter(func(reflect.Type) bool { return true }), cmpopts.EquateEmpty(), cmpopts.EquateApproxTime(time.Microsecond),
}

// CheckCache fails the test if the store's cache holds anything but what the database does. No cache can know of
// what a test edits there itself.
func (w *World) CheckCache(cached, stored any) {
	if !w.edited.Load() && !reflect.DeepEqual(cached, stored) && !cmp.Equal(cached, stored, asStored) {
		w.T.Errorf("the store's cache is stale (-cached +stored):\n%s", cmp.Diff(cached, stored, asStored))
	}
}

type mostWork struct {
	mu   sync.Mutex
	most store.Work
}

func (m *mostWork) note(w store.Work) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.most = store.Work{Statements: max(m.most.Statements, w.Statements), Rows: max(m.most.Rows, w.Rows), Bytes: max(m.most.Bytes, w.Bytes)}
}

// MostWork returns, for each measure, the most that one change has done under a workspace's lock since the last call.
func (w *World) MostWork() (most store.Work) {
	w.work.mu.Lock()
	defer w.work.mu.Unlock()
	most, w.work.most = w.work.most, store.Work{}
	return most
}
