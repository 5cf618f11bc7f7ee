// Package peopleapi is the door over HTTP for people and their API tokens.
package peopleapi

import (
	"github.com/danielgtaylor/huma/v2"

	"github.com/countersign-gate/countersign/internal/approve/inbox"
	"github.com/countersign-gate/countersign/internal/base/httpapi"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/base/paging"
	"github.com/countersign-gate/countersign/internal/manage/account"
	"github.com/countersign-gate/countersign/internal/manage/admin"
	"github.com/countersign-gate/countersign/internal/manage/audit"
	"github.com/countersign-gate/countersign/internal/manage/delegation"
)

// Services are what the door leads to.
type Services struct {
	Accounts    *account.Service
	Admin       *admin.Service
	Audit       *audit.Service
	Delegations *delegation.Service
	Inbox       *inbox.Inbox
}

type (
	route  = httpapi.Route
	caller = identity.Caller
	person = identity.Person
	nobody struct{}
)

// doors are the three ways in.
type doors struct {
	open    httpapi.RouteGroup[nobody]
	callers httpapi.RouteGroup[caller]
	people  httpapi.RouteGroup[person]
}

// The inputs that several routes share.
type (
	noInput   struct{}
	pageInput struct{ paging.Query }
	idInput   struct {
		ID string `path:"id"`
	}
	nameInput struct {
		Name string `path:"name"`
	}
	traceInput struct {
		TraceID string `path:"trace_id"`
	}
	bodyInput[T any] struct{ Body T }
)

// Register adds the people's routes.
func Register(api *httpapi.API, s Services) {
	d := doors{
		open:    httpapi.RouteGroup[nobody]{API: api, Tag: "Anyone"},
		callers: httpapi.RouteGroup[caller]{API: api, Tag: "Person or API token", Authenticate: s.Accounts.Caller},
		people:  httpapi.RouteGroup[person]{API: api, Tag: "Signed-in person", Authenticate: s.Accounts.Person},
	}
	d.accounts(s.Accounts)
	d.workspace(s.Admin)
	d.tuning(s.Admin)
	d.delegations(s.Delegations)
	d.inbox(s.Inbox)
	d.trail(s.Audit)
}

// repliesWithText corrects the OpenAPI document for a route whose reply is not JSON.
func (d doors) repliesWithText(r route, mediaTypes ...string) {
	content := map[string]*huma.MediaType{}
	for _, mediaType := range mediaTypes {
		content[mediaType] = &huma.MediaType{Schema: &huma.Schema{Type: huma.TypeString}}
	}
	d.callers.API.Operation(r).Responses["200"].Content = content
}
