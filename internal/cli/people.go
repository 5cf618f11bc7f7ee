package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/countersign-gate/countersign/internal/account"
	"github.com/countersign-gate/countersign/internal/fault"
	"github.com/countersign-gate/countersign/internal/identity"
	"github.com/countersign-gate/countersign/internal/visible"
	"github.com/countersign-gate/countersign/internal/web"
)

const listPeople = "`countersign people` lists them"

func (a *app) people() *cobra.Command {
	list := remote(asPerson, "list", "List people and invitations", func(ctx context.Context, c *client, _ []string) error {
		all, err := listAll[account.Person](ctx, c, "/v1/people")
		if err != nil {
			return err
		}
		return showTable(a, all, "There is nobody.", "EMAIL\tROLE\tSTANDING", func(p account.Person) []string {
			return []string{p.Email, string(p.Role), describeStanding(p)}
		})
	})
	role := remote(asPerson, "role EMAIL ROLE", "Make a person an auditor, member, admin or owner", func(ctx context.Context, c *client, args []string) error {
		change := struct {
			Role string `json:"role"`
		}{args[1]}
		person, err := call[account.Person](ctx, c, to("PATCH /v1/people/%s", args[0]), change)
		if err != nil {
			return advise(err, fault.NotFound, listPeople)
		}
		return a.showf(person, "%s now has the role %s.", person.Email, person.Role)
	})
	remove := remote(asPerson, "remove EMAIL", "Remove a person, with their tokens", func(ctx context.Context, c *client, args []string) error {
		if _, err := call[nothing](ctx, c, to("DELETE /v1/people/%s", args[0]), nil); err != nil {
			return advise(err, fault.NotFound, listPeople)
		}
		return a.showf(nothing{}, "Removed %s.", args[0])
	})
	return group("people", "List, invite and remove people", list, a.invite(), role, remove)
}

func describeStanding(p account.Person) string {
	switch {
	case p.Invited:
		return "invited"
	case p.Operator:
		return "operator"
	default:
		return "joined"
	}
}

func (a *app) invite() *cobra.Command {
	var role string
	cmd := remote(asPerson, "invite EMAIL", "Invite a person", func(ctx context.Context, c *client, args []string) error {
		person, err := call[account.Person](ctx, c, to("POST /v1/people"), account.Invitation{Email: args[0], Role: identity.Role(role)})
		if err != nil {
			return err
		}
		return a.showf(person, "Invited %s as %s. Pass this on to them. It is shown only this once, and works once within 7 days:\n\n  %s\n\nOr, in a terminal:\n\n  %s",
			person.Email, person.Role, web.JoinLink(c.url, person.Invite), visible.Shell("countersign", "login", "--invite", person.Invite, "--url", c.url))
	})
	cmd.Flags().StringVar(&role, "role", string(identity.Member), "their `ROLE`: "+join(identity.Roles()))
	return cmd
}
