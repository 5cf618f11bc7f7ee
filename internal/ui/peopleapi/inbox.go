package peopleapi

import (
	"cmp"
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/approve/inbox"
	"github.com/countersign-gate/countersign/internal/base/httpapi"
	"github.com/countersign-gate/countersign/internal/base/paging"
	"github.com/countersign-gate/countersign/internal/record/store"
)

type answerInput struct {
	TraceID string `path:"trace_id"`
	Body    inbox.Answer
}

type edit struct {
	Digest     string         `json:"digest" doc:"The digest of the request as it was shown."`
	Parameters jsontext.Value `json:"parameters" doc:"These take the place of all the parameters."`
}

type editInput struct {
	TraceID string `path:"trace_id"`
	Body    edit
}

type retryInput struct {
	TraceID string `path:"trace_id"`
	Body    *inbox.Retry
}

type remark struct {
	Note string `json:"note,omitempty" doc:"The agent is told this."`
}

type remarkInput struct {
	TraceID string `path:"trace_id"`
	Body    *remark
}

func (in *remarkInput) note() string {
	if in.Body == nil {
		return ""
	}
	return in.Body.Note
}

func (d doors) inbox(s *inbox.Inbox) {
	httpapi.Handle(d.callers, route{ID: "list-requests", Pattern: "GET /v1/requests", Summary: "List open requests in the order proposed"},
		func(ctx context.Context, by caller, in *pageInput) (paging.List[inbox.Card], error) {
			return s.Requests(ctx, by, in.Query)
		})
	httpapi.Handle(d.callers, route{ID: "get-request", Pattern: "GET /v1/requests/{trace_id}", Summary: "Get a request, open or settled"},
		func(ctx context.Context, by caller, in *traceInput) (inbox.Card, error) {
			return s.Request(ctx, by, in.TraceID)
		})
	httpapi.Handle(d.people, route{ID: "answer-request", Pattern: "POST /v1/requests/{trace_id}/answer", Summary: "Approve or reject a request"},
		func(ctx context.Context, by person, in *answerInput) (inbox.Card, error) {
			return s.Answer(ctx, by, in.TraceID, in.Body)
		})
	httpapi.Handle(d.people, route{ID: "preview-edit", Pattern: "POST /v1/requests/{trace_id}/preview", Summary: "Get the card that an edit would give a request"},
		func(ctx context.Context, by person, in *editInput) (inbox.Card, error) {
			return s.Preview(ctx, by, in.TraceID, in.Body.Digest, in.Body.Parameters)
		})
	httpapi.Handle(d.people, route{ID: "reveal-request", Pattern: "POST /v1/requests/{trace_id}/reveal", Summary: "Get a request or a dead-letter action with its sensitive values"},
		func(ctx context.Context, by person, in *traceInput) (inbox.Card, error) {
			return s.Reveal(ctx, by, in.TraceID)
		})
	httpapi.Handle(d.callers, route{ID: "get-recorded-action", Pattern: "GET /v1/trail/actions/{trace_id}", Summary: "Get any action, with its result"},
		func(ctx context.Context, by caller, in *traceInput) (inbox.Card, error) {
			return s.Action(ctx, by, in.TraceID)
		})

	httpapi.Handle(d.callers, route{ID: "list-insights", Pattern: "GET /v1/insights", Summary: "List insights, newest first"},
		func(ctx context.Context, by caller, in *pageInput) (paging.List[store.Insight], error) {
			return s.Insights(ctx, by, in.Query)
		})
	httpapi.HandleEmpty(d.people, route{ID: "dismiss-insight", Pattern: "DELETE /v1/insights/{id}", Summary: "Dismiss an insight"},
		func(ctx context.Context, by person, in *idInput) error { return s.DismissInsight(ctx, by, in.ID) })

	httpapi.Handle(d.callers, route{ID: "list-tasks", Pattern: "GET /v1/tasks", Summary: "List the to-dos that agents have handed to people"},
		func(ctx context.Context, by caller, in *pageInput) (paging.List[inbox.Task], error) {
			return s.Tasks(ctx, by, in.Query)
		})
	httpapi.Handle(d.people, route{ID: "mark-task-done", Pattern: "POST /v1/tasks/{trace_id}/done", Summary: "Mark a to-do as done"},
		func(ctx context.Context, by person, in *traceInput) (inbox.Task, error) {
			return s.CloseTask(ctx, by, in.TraceID)
		})

	httpapi.Handle(d.callers, route{ID: "list-dead-letter", Pattern: "GET /v1/dead-letter", Summary: "List failed and unknown actions"},
		func(ctx context.Context, by caller, in *pageInput) (paging.List[inbox.Card], error) {
			return s.DeadLetter(ctx, by, in.Query)
		})
	httpapi.Handle(d.people, route{ID: "retry-dead-letter", Pattern: "POST /v1/dead-letter/{trace_id}/retry", Summary: "Try an action again"},
		func(ctx context.Context, by person, in *retryInput) (inbox.Card, error) {
			return s.Retry(ctx, by, in.TraceID, *cmp.Or(in.Body, &inbox.Retry{}))
		})
	httpapi.Handle(d.people, route{ID: "mark-dead-letter-done", Pattern: "POST /v1/dead-letter/{trace_id}/done", Summary: "Record that an action did happen"},
		func(ctx context.Context, by person, in *remarkInput) (inbox.Card, error) {
			return s.MarkDone(ctx, by, in.TraceID, in.note())
		})
	httpapi.Handle(d.people, route{ID: "dismiss-dead-letter", Pattern: "POST /v1/dead-letter/{trace_id}/dismiss", Summary: "Leave an action as it is"},
		func(ctx context.Context, by person, in *remarkInput) (inbox.Card, error) {
			return s.Dismiss(ctx, by, in.TraceID, in.note())
		})
}
