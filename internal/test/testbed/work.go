package testbed

import (
	"sync"

	"github.com/countersign-gate/countersign/internal/record/store"
)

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
