package peopleapi

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/go-json-experiment/json"

	"github.com/countersign-gate/countersign/internal/base/httpapi"
	"github.com/countersign-gate/countersign/internal/base/paging"
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/evaluate/backtest"
	"github.com/countersign-gate/countersign/internal/manage/admin"
	"github.com/countersign-gate/countersign/internal/record/store"
)

type backtestInput struct {
	RawBody []byte `contentType:"application/yaml"`
}

type shadowInput struct {
	paging.Query
	From time.Time `query:"from" doc:"Count from this time on; by default, from the start."`
}

// ruleReports adds the routes that show what the rules do, and what others would.
func (g groups) ruleReports(s *admin.Service) {
	replay := route{ID: "run-backtest", Pattern: "POST /v1/backtest", Summary: "Replay the history under a candidate file, as JSON Lines",
		MaxBody: workspace.MaxBytes, RawBody: true}
	httpapi.HandleRaw(g.callers, replay, func(ctx context.Context, by caller, in *backtestInput) (*huma.StreamResponse, error) {
		// huma reuses the body's buffer once this returns.
		source := slices.Clone(in.RawBody)
		return &huma.StreamResponse{Body: func(stream huma.Context) {
			_, w := humago.Unwrap(stream)
			streamBacktest(ctx, w, s, by, source)
		}}, nil
	})
	g.callers.API.Operation(replay).Responses["200"].Content = map[string]*huma.MediaType{
		jsonLinesType: {Schema: httpapi.SchemaOf[backtest.Event](g.callers.API)},
	}

	httpapi.Handle(g.callers, route{ID: "list-shadow-findings", Pattern: "GET /v1/shadow", Summary: "Report what each shadowed rule would have done"},
		func(ctx context.Context, by caller, in *shadowInput) (list paging.List[store.ShadowFinding], err error) {
			findings, err := s.Shadows(ctx, by, in.From)
			if err != nil {
				return list, err
			}
			return paging.Of(findings, in.Query)
		})
	httpapi.Handle(g.callers, route{ID: "explain-action", Pattern: "GET /v1/explain/{trace_id}", Summary: "Say what each layer said of a past proposal"},
		byTraceID(s.Explain))
	httpapi.Handle(g.callers, route{ID: "explain-proposal", Pattern: "POST /v1/explain", Summary: "Say what each layer would say of an imagined proposal"},
		withBody(s.Imagine))

	httpapi.Handle(g.callers, route{ID: "get-insight", Pattern: "GET /v1/insights/{id}", Summary: "Get an insight, with the backtest of the rule that it offers"},
		byID(s.Insight))
	httpapi.Handle(g.people, route{ID: "accept-insight", Pattern: "POST /v1/insights/{id}/accept", Summary: "Add a suggested rule to the file"},
		byID(s.AcceptSuggestion))
}

func streamBacktest(ctx context.Context, w http.ResponseWriter, s *admin.Service, by caller, source []byte) {
	started := false
	emit := func(event backtest.Event) error {
		if !started {
			started = true
			w.Header().Set("Content-Type", jsonLinesType)
		}
		line, err := json.Marshal(event)
		if err == nil {
			_, err = w.Write(append(line, '\n'))
		}
		if err == nil && event.Progress != nil {
			err = http.NewResponseController(w).Flush()
		}
		return err
	}
	summary, err := s.Backtest(ctx, by, source, emit)
	if err == nil {
		err = emit(backtest.Event{Summary: &summary})
	}
	if err == nil {
		return
	}
	if problem := httpapi.Refuse(ctx, s.Log, err); !started {
		problem.Write(w)
		return
	}
	panic(http.ErrAbortHandler)
}
