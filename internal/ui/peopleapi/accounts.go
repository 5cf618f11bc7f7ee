package peopleapi

import (
	"context"

	"github.com/countersign-gate/countersign/internal/base/httpapi"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/manage/account"
)

type roleChange struct {
	Role     identity.Role `json:"role,omitempty" enum:"auditor,member,admin,owner"`
	Operator *bool         `json:"operator,omitempty" doc:"Only an operator changes this."`
}

type confirmationCode struct {
	Code string `json:"code" doc:"From the link that the restore printed."`
}

type personInput struct {
	ID string `path:"id" doc:"The person's id or address."`
}

type roleInput struct {
	ID   string `path:"id" doc:"The person's id or address."`
	Body roleChange
}

func (g groups) accounts(s *account.Service) {
	httpapi.Handle(g.open, route{ID: "sign-in", Pattern: "POST /v1/signin", Summary: "Sign in, for 12 hours"},
		func(ctx context.Context, _ nobody, in *bodyInput[account.SignIn]) (account.Session, error) {
			return s.SignIn(ctx, in.Body)
		})
	httpapi.HandleEmpty(g.people, route{ID: "sign-out", Pattern: "POST /v1/signout", Summary: "End this session"},
		func(ctx context.Context, by person, _ *noInput) error { return s.SignOut(ctx, by) })
	httpapi.HandleEmpty(g.people, route{ID: "change-password", Pattern: "POST /v1/password", Summary: "Change your password, and end your other sessions"},
		func(ctx context.Context, by person, in *bodyInput[account.PasswordChange]) error {
			return s.ChangePassword(ctx, by, in.Body)
		})
	httpapi.Handle(g.open, route{ID: "accept-invite", Pattern: "POST /v1/invites/accept", Summary: "Accept an invitation or a reset link, and sign in"},
		func(ctx context.Context, _ nobody, in *bodyInput[account.Acceptance]) (account.Session, error) {
			return s.Accept(ctx, in.Body)
		})
	httpapi.Handle(g.open, route{ID: "list-restored-people", Pattern: "POST /v1/restore/people", Summary: "List the people of a restored workspace"},
		func(ctx context.Context, _ nobody, in *bodyInput[confirmationCode]) (account.Roster, error) {
			return s.ToConfirm(ctx, in.Body.Code)
		})
	httpapi.Handle(g.open, route{ID: "confirm-people", Pattern: "POST /v1/restore/confirm", Summary: "Say who belongs in a restored workspace"},
		func(ctx context.Context, _ nobody, in *bodyInput[account.Confirmation]) (account.Roster, error) {
			return s.Confirm(ctx, in.Body)
		})

	httpapi.Handle(g.callers, route{ID: "list-people", Pattern: "GET /v1/people", Summary: "List people and invitations"},
		paged(s.People))
	httpapi.Handle(g.people, route{ID: "invite-person", Pattern: "POST /v1/people", Summary: "Invite a person"},
		withBody(s.Invite))
	httpapi.Handle(g.people, route{ID: "change-person", Pattern: "PATCH /v1/people/{id}", Summary: "Change a person's role, or whether they are an operator"},
		func(ctx context.Context, by person, in *roleInput) (account.Person, error) {
			return s.Change(ctx, by, in.ID, account.PersonChange(in.Body))
		})
	httpapi.Handle(g.people, route{ID: "reset-password", Pattern: "POST /v1/people/{id}/reset", Summary: "Issue a link that sets a new password"},
		func(ctx context.Context, by person, in *personInput) (account.Person, error) {
			return s.IssueReset(ctx, by, in.ID)
		})
	httpapi.HandleEmpty(g.people, route{ID: "remove-person", Pattern: "DELETE /v1/people/{id}", Summary: "Remove a person or an invitation"},
		func(ctx context.Context, by person, in *idInput) error { return s.Remove(ctx, by, in.ID) })

	httpapi.Handle(g.callers, route{ID: "list-tokens", Pattern: "GET /v1/tokens", Summary: "List API tokens"},
		paged(s.Tokens))
	httpapi.Handle(g.people, route{ID: "create-token", Pattern: "POST /v1/tokens", Summary: "Make an API token"},
		withBody(s.CreateToken))
	httpapi.HandleEmpty(g.people, route{ID: "revoke-token", Pattern: "DELETE /v1/tokens/{id}", Summary: "End an API token"},
		func(ctx context.Context, by person, in *idInput) error { return s.RevokeToken(ctx, by, in.ID) })
}
