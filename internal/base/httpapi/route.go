package httpapi

import (
	"context"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/countersign-gate/countersign/internal/base/action"
)

// Route names one operation.
type Route struct {
	ID string
	// Pattern is the method and the path.
	Pattern string
	Summary string
	// MaxBody is 1 MiB unless set.
	MaxBody int64
	// RawBody says that the handler checks the body itself.
	RawBody bool
	// TakesBody says that the handler gets it from [RouteGroup.TakeBody], so that a call which goes on to wait does not keep it.
	TakesBody bool
}

func (r Route) maxBody() int64 { return max(r.MaxBody, action.MaxProposalBytes) }

// RouteGroup is a set of routes with one way to authenticate. C is the type of caller that its handlers get.
type RouteGroup[C any] struct {
	API *API
	// Tag groups its routes in the OpenAPI document, and says who they are for.
	Tag string
	// Authenticate is nil where no credential is needed.
	Authenticate func(ctx context.Context, credential string) (C, error)
}

// Handle adds a route whose reply is the JSON of what handle returns.
func Handle[C, In, Out any](group RouteGroup[C], route Route, handle func(context.Context, C, *In) (Out, error)) {
	HandleRaw(group, route, func(ctx context.Context, caller C, in *In) (*struct{ Body Out }, error) {
		out, err := handle(ctx, caller, in)
		return &struct{ Body Out }{out}, err
	})
}

// HandleEmpty adds a route that answers 204.
func HandleEmpty[C, In any](group RouteGroup[C], route Route, handle func(context.Context, C, *In) error) {
	HandleRaw(group, route, func(ctx context.Context, caller C, in *In) (*struct{}, error) { return nil, handle(ctx, caller, in) })
}

// HandleRaw adds a route whose reply is a huma output. The caller is identified before the body is read.
func HandleRaw[C, In, Out any](group RouteGroup[C], route Route, handle func(context.Context, C, *In) (*Out, error)) {
	method, path, _ := strings.Cut(route.Pattern, " ")
	op := huma.Operation{
		OperationID: route.ID, Method: method, Path: path, Summary: route.Summary, Tags: []string{group.Tag},
		// The body has arrived by the time that huma reads it.
		MaxBodyBytes: route.maxBody(), BodyReadTimeout: -1, SkipValidateBody: route.RawBody,
	}
	if group.Authenticate != nil {
		op.Security = []map[string][]string{{"bearer": {}}}
	}
	op.Middlewares = huma.Middlewares{func(ctx huma.Context, next func(huma.Context)) {
		r, w := humago.Unwrap(ctx)
		in, err := group.admit(w, r, route, route.TakesBody || ctx.Operation().RequestBody != nil)
		if err != nil {
			Refuse(ctx.Context(), group.API.log, err).Write(w)
			return
		}
		next(huma.WithValue(ctx, admittedKey{}, in))
	}}
	huma.Register(group.API.huma, op, func(ctx context.Context, in *In) (*Out, error) {
		out, err := handle(ctx, ctx.Value(admittedKey{}).(*admitted[C]).caller, in)
		if err != nil {
			return nil, Refuse(ctx, group.API.log, err)
		}
		return out, nil
	})
}
