package mcpserver

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/identity"
)

// visit is one message from one agent.
type visit struct {
	message
	agent identity.Agent
	// present ends once the client has stopped listening for the answer. The context that the SDK gives a handler does not.
	present context.Context
	giveUp  context.CancelFunc
	// answerBy is when a call stops waiting for its outcome.
	answerBy time.Time
}

type visitKey struct{}

// visitOf panics without a visit, since nothing reaches the SDK but through the door.
func visitOf(ctx context.Context) *visit { return ctx.Value(visitKey{}).(*visit) }

type requestKey struct {
	agent identity.Agent
	id    string
}

// visits are the requests in flight on this node. A legacy client that gives up says so in another request and leaves
// the first one open, and an outcome sent there would be lost.
type visits struct {
	mu sync.Mutex
	// Clients that share a key may use the same id. Cancelling another's request only ends its wait early.
	open map[requestKey][]*visit
}

func (s *visits) begin(ctx context.Context, agent identity.Agent, m message) (_ *visit, leave func()) {
	v, key := &visit{message: m, agent: agent}, requestKey{agent, string(m.ID)}
	v.present, v.giveUp = context.WithCancel(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil {
		s.open = map[requestKey][]*visit{}
	}
	s.open[key] = append(s.open[key], v)
	return v, func() {
		v.giveUp()
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.open[key] = slices.DeleteFunc(s.open[key], func(other *visit) bool { return other == v }); len(s.open[key]) == 0 {
			delete(s.open, key)
		}
	}
}

func (s *visits) cancel(agent identity.Agent, id jsontext.Value) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, v := range s.open[requestKey{agent, string(id)}] {
		v.giveUp()
	}
}
