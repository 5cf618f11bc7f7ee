// Package agentapi is the agents' HTTP API.
package agentapi

import (
	"context"

	"github.com/danielgtaylor/huma/v2"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/httpapi"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/propose/gate"
)

type proposeInput struct {
	Wait string `query:"wait" default:"10s" doc:"How long a released action waits for its outcome, at most 60s. A hold returns at once."`
}

type statusInput struct {
	TraceID string `path:"trace_id"`
	Wait    string `query:"wait" default:"0s" doc:"How long to wait for a final state, at most 60s."`
}

type withdrawInput struct {
	TraceID string `path:"trace_id"`
}

// Register adds the agents' routes.
func Register(api *httpapi.API, g *gate.Gate) {
	group := httpapi.RouteGroup[identity.Agent]{API: api, Tag: "Agent key", Authenticate: g.Authenticate}

	propose := httpapi.Route{ID: "propose-action", Pattern: "POST /v1/actions", Summary: "Propose an action. Every verdict is a 200.", TakesBody: true}
	proposing := group
	proposing.Authenticate = g.AuthenticateCached
	httpapi.Handle(proposing, propose, func(ctx context.Context, agent identity.Agent, in *proposeInput) (action.Status, error) {
		wait, err := gate.ParseWait(in.Wait)
		if err != nil {
			return action.Status{}, err
		}
		proposal, err := action.ParseProposal(proposing.TakeBody(ctx))
		if err != nil {
			return action.Status{}, fault.New(fault.Invalid, "%v", err)
		}
		return g.Propose(ctx, agent, proposal, wait)
	})
	api.Operation(propose).RequestBody = &huma.RequestBody{
		Required: true, Content: map[string]*huma.MediaType{"application/json": {Schema: httpapi.SchemaOf[action.Proposal](api)}},
	}

	httpapi.Handle(group, httpapi.Route{ID: "get-action", Pattern: "GET /v1/actions/{trace_id}", Summary: "Get one of the delegation's actions"},
		func(ctx context.Context, agent identity.Agent, in *statusInput) (action.Status, error) {
			wait, err := gate.ParseWait(in.Wait)
			if err != nil {
				return action.Status{}, err
			}
			return g.Status(ctx, agent, in.TraceID, wait)
		})
	httpapi.Handle(group, httpapi.Route{ID: "withdraw-action", Pattern: "POST /v1/actions/{trace_id}/withdraw", Summary: "Take a request back"},
		func(ctx context.Context, agent identity.Agent, in *withdrawInput) (action.Status, error) {
			return g.Withdraw(ctx, agent, in.TraceID)
		})
	httpapi.Handle(group, httpapi.Route{ID: "report-usage", Pattern: "POST /v1/usage", Summary: "Report what the agent's own run cost"},
		func(ctx context.Context, agent identity.Agent, in *struct{ Body gate.Usage }) (gate.UsageReceipt, error) {
			return g.ReportUsage(ctx, agent, in.Body)
		})
}
