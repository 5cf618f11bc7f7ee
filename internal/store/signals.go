package store

import (
	"slices"
	"sync"
)

// SignalKind says what a signal is about.
type SignalKind string

// The kinds of signal.
const (
	// ActionFinished names an action that has reached a final state.
	ActionFinished SignalKind = "finished"
	// ActionQueued names a connector that has work.
	ActionQueued SignalKind = "queued"
	// NoticeQueued names a channel of the outbox that has work.
	NoticeQueued SignalKind = "notice"
)

// Signal is a hint that something was committed. It may be lost, so whoever waits for one also looks now and then.
type Signal struct {
	Kind      SignalKind
	Workspace string
	Name      string
}

type signals struct {
	mu        sync.Mutex
	watchers  map[Signal][]chan struct{}
	observers []func(Signal)
}

// Watch returns a channel that is ready after each such signal, and a function that ends the watch.
func (s *Store) Watch(signal Signal) (<-chan struct{}, func()) {
	hub, wake := &s.signals, make(chan struct{}, 1)
	hub.mu.Lock()
	defer hub.mu.Unlock()
	if hub.watchers == nil {
		hub.watchers = map[Signal][]chan struct{}{}
	}
	hub.watchers[signal] = append(hub.watchers[signal], wake)
	return wake, func() {
		hub.mu.Lock()
		defer hub.mu.Unlock()
		hub.watchers[signal] = slices.DeleteFunc(hub.watchers[signal], func(c chan struct{}) bool { return c == wake })
		if len(hub.watchers[signal]) == 0 {
			delete(hub.watchers, signal)
		}
	}
}

// Observe has observer called for every signal. It must not block.
func (s *Store) Observe(observer func(Signal)) {
	s.signals.mu.Lock()
	defer s.signals.mu.Unlock()
	s.signals.observers = append(s.signals.observers, observer)
}

func (hub *signals) send(signals ...Signal) {
	hub.mu.Lock()
	defer hub.mu.Unlock()
	for _, signal := range signals {
		for _, observer := range hub.observers {
			observer(signal)
		}
		wake(hub.watchers[signal])
	}
}

func (hub *signals) wakeAll() {
	hub.mu.Lock()
	defer hub.mu.Unlock()
	for _, watchers := range hub.watchers {
		wake(watchers)
	}
}

func wake(watchers []chan struct{}) {
	for _, watcher := range watchers {
		select {
		case watcher <- struct{}{}:
		default:
		}
	}
}

// signal notes a signal to send after the commit.
func (tx *AgentTx) signal(kind SignalKind, name string) {
	if signal := (Signal{kind, tx.Workspace, name}); !slices.Contains(tx.signals, signal) {
		tx.signals = append(tx.signals, signal)
	}
}
