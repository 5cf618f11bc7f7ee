package peopleapi

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/audit"
	"github.com/countersign-gate/countersign/internal/httpapi"
	"github.com/countersign-gate/countersign/internal/paging"
	"github.com/countersign-gate/countersign/internal/store"
)

const jsonLinesType = "application/jsonl"

type searchInput struct {
	paging.Query
	store.TrailFilter
}

func (d doors) trail(s *audit.Service) {
	httpapi.Handle(d.callers, route{ID: "search-trail", Pattern: "GET /v1/trail", Summary: "Get a page of the trail"},
		func(ctx context.Context, by caller, in *searchInput) (paging.List[jsontext.Value], error) {
			return s.Search(ctx, by, in.TrailFilter, in.Query)
		})
	export := route{ID: "export-trail", Pattern: "GET /v1/trail/export", Summary: "Export the trail as JSON Lines"}
	httpapi.HandleRaw(d.callers, export, func(ctx context.Context, by caller, _ *noInput) (*huma.StreamResponse, error) {
		write, err := s.Export(ctx, by)
		return &huma.StreamResponse{Body: func(stream huma.Context) {
			stream.SetHeader("Content-Type", jsonLinesType)
			if write(stream.BodyWriter()) != nil {
				// A chain that stops early still verifies, so the download itself must be seen to fail.
				panic(http.ErrAbortHandler)
			}
		}}, err
	})
	d.repliesWithText(export, jsonLinesType)
	httpapi.Handle(d.callers, route{ID: "verify-trail", Pattern: "GET /v1/trail/verify", Summary: "Verify the trail"},
		func(ctx context.Context, by caller, _ *noInput) (audit.Verification, error) { return s.Verify(ctx, by) })
}
