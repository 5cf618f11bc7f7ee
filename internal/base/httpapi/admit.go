package httpapi

import (
	"bytes"
	"context"
	"io"
	"net/http"

	"github.com/countersign-gate/countersign/internal/base/capacity"
	"github.com/countersign-gate/countersign/internal/base/identity"
)

// Admit counts a call against the share of its caller, which is an [identity.Agent] or an [identity.Caller]. A person's
// tokens have one share between them.
func Admit[C any](ctx context.Context, cost capacity.Cost, caller C) error {
	switch who := any(caller).(type) {
	case identity.Agent:
		return capacity.Admit(ctx, cost, capacity.Agent(who.Workspace, who.Name))
	case identity.Token:
		return capacity.Admit(ctx, cost, capacity.Person("tokens of "+who.Maker.ID))
	case identity.Caller:
		return capacity.Admit(ctx, cost, capacity.Person(who.Principal().ID))
	default:
		return nil
	}
}

// admitted is what a route's handler gets through the context.
type admitted[C any] struct {
	caller C
	body   []byte
}

type admittedKey struct{}

// admit identifies the caller, and then reads the body if the route has one.
func (group RouteGroup[C]) admit(w http.ResponseWriter, r *http.Request, route Route, hasBody bool) (_ *admitted[C], err error) {
	var in admitted[C]
	if group.Authenticate != nil {
		if in.caller, err = group.Authenticate(r.Context(), Bearer(r.Header.Get("Authorization"))); err != nil {
			return nil, err
		}
		if err := Admit(r.Context(), capacity.API, in.caller); err != nil {
			return nil, err
		}
	}
	if hasBody {
		in.body, err = capacity.ReadBody(w, r, route.maxBody())
	}
	if hasBody && !route.TakesBody {
		r.Body, in.body = io.NopCloser(bytes.NewReader(in.body)), nil
	}
	return &in, err
}

// TakeBody returns the body of a route with [Route.TakesBody]. Nothing else keeps it in memory.
func (group RouteGroup[C]) TakeBody(ctx context.Context) (body []byte) {
	in := ctx.Value(admittedKey{}).(*admitted[C])
	body, in.body = in.body, nil
	return body
}
