package peopleapi

import (
	"context"
	"strconv"
	"strings"

	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/httpapi"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/manage/admin"
)

const yamlType = "application/yaml"

type fileOutput struct {
	ETag        string `header:"ETag" doc:"The version, for If-Match."`
	ContentType string `header:"Content-Type"`
	Body        []byte
}

type versionInput struct {
	Version int `path:"version"`
}

type applyInput struct {
	IfMatch    string `header:"If-Match" doc:"The ETag of the version that this one replaces. Required."`
	KeepOthers bool   `query:"keep_others" doc:"Refuse a file that would undo a change that someone else made."`
	Place      string `query:"place" maxLength:"64" doc:"Sent by the command line, so that the server knows its own --apply file."`
	RawBody    []byte `contentType:"application/yaml"`
}

type applyOutput struct {
	ETag string `header:"ETag"`
	Body admin.Applied
}

func etag(version int) string { return strconv.Quote(strconv.Itoa(version)) }

func (g groups) workspace(s *admin.Service) {
	getFile := route{ID: "get-workspace", Pattern: "GET /v1/workspace", Summary: "Get the workspace file"}
	httpapi.HandleRaw(g.callers, getFile, func(ctx context.Context, by caller, _ *noInput) (*fileOutput, error) {
		current, err := s.File(ctx, by)
		if err != nil {
			return nil, err
		}
		return &fileOutput{ETag: etag(current.Version), ContentType: yamlType, Body: current.Text()}, nil
	})
	g.repliesWithText(getFile, yamlType)
	httpapi.HandleRaw(g.callers,
		route{ID: "apply-workspace", Pattern: "PUT /v1/workspace", Summary: "Apply a workspace file", MaxBody: workspace.MaxBytes, RawBody: true},
		func(ctx context.Context, by caller, in *applyInput) (*applyOutput, error) {
			if err := by.May(identity.Apply); err != nil {
				return nil, err
			}
			// A proxy that compresses replies makes the ETag weak.
			version, err := strconv.Atoi(strings.Trim(strings.TrimPrefix(in.IfMatch, "W/"), `"`))
			if err != nil {
				return nil, fault.New(fault.VersionNeeded, "send If-Match with the ETag from GET /v1/workspace, so that nobody's change is lost")
			}
			applied, err := s.Apply(ctx, by, in.RawBody, admin.Basis{Version: version, KeepOthers: in.KeepOthers, Place: in.Place})
			return &applyOutput{ETag: etag(applied.Version), Body: applied}, err
		})

	httpapi.Handle(g.callers, route{ID: "list-versions", Pattern: "GET /v1/workspace/versions", Summary: "List the file's versions, newest first"},
		paged(s.Versions))
	version := route{ID: "get-version", Pattern: "GET /v1/workspace/versions/{version}", Summary: "Get one version of the file"}
	httpapi.HandleRaw(g.callers, version, func(ctx context.Context, by caller, in *versionInput) (*fileOutput, error) {
		source, err := s.Source(ctx, by, in.Version)
		return &fileOutput{ETag: etag(in.Version), ContentType: yamlType, Body: source}, err
	})
	g.repliesWithText(version, yamlType)

	httpapi.Handle(g.callers, route{ID: "list-agents", Pattern: "GET /v1/agents", Summary: "List agents"},
		paged(s.Agents))
	httpapi.Handle(g.people, route{ID: "end-first-run", Pattern: "POST /v1/agents/{name}/end-first-run", Summary: "Sign off an agent's first run"},
		func(ctx context.Context, by person, in *nameInput) (admin.Agent, error) {
			return s.EndFirstRun(ctx, by, in.Name)
		})

	httpapi.Handle(g.callers, route{ID: "list-campaigns", Pattern: "GET /v1/campaigns", Summary: "List the campaigns in force"},
		paged(s.Campaigns))
	httpapi.Handle(g.people, route{ID: "start-campaign", Pattern: "POST /v1/campaigns", Summary: "Start a campaign, or pull the kill switch"},
		withBody(s.StartCampaign))
	httpapi.HandleEmpty(g.people, route{ID: "stop-campaign", Pattern: "DELETE /v1/campaigns/{name}", Summary: "Stop a campaign, or lift every pull of the kill switch"},
		func(ctx context.Context, by person, in *nameInput) error { return s.StopCampaign(ctx, by, in.Name) })
	httpapi.Handle(g.people, route{ID: "lift-pull", Pattern: "DELETE /v1/kill-switch/pulls/{id}", Summary: "Lift one pull of the kill switch"},
		func(ctx context.Context, by person, in *idInput) (admin.Lifted, error) {
			stillOn, err := s.LiftPull(ctx, by, in.ID)
			return admin.Lifted{StillOn: stillOn}, err
		})
	httpapi.Handle(g.people, route{ID: "lift-agent", Pattern: "DELETE /v1/kill-switch/agents/{name}", Summary: "Take an agent out of every pull that names it"},
		func(ctx context.Context, by person, in *nameInput) (admin.Lifted, error) {
			stillOn, err := s.LiftAgent(ctx, by, in.Name)
			return admin.Lifted{StillOn: stillOn}, err
		})
}
