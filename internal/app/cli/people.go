package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/countersign-gate/countersign/internal/app/apiclient"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/base/safetext"
	"github.com/countersign-gate/countersign/internal/manage/account"
	"github.com/countersign-gate/countersign/internal/ui/web"
)

const (
	listPeople        = "`countersign people` lists them"
	delegationsPaused = "Any delegations of theirs are paused: see `countersign delegations`, and take each over or end it."
)

func (a *app) people() *cobra.Command {
	list := tableCommand(a, "List people and invitations", "/v1/people",
		"There is nobody.", "EMAIL\tROLE\tSTANDING", func(p account.Person) []string {
			return []string{p.Email, string(p.Role), describeStatus(p)}
		})
	role := remote(asPerson, "role EMAIL ROLE", "Make a person an auditor, member, admin or owner", func(ctx context.Context, c *apiclient.Client, args []string) error {
		return showCall(ctx, a, c, changePerson(args[0]), map[string]string{"role": args[1]}, func(p *printer, person account.Person) {
			p.linef("%s now has the role %s.", person.Email, person.Role)
			if person.Role == identity.Auditor {
				p.linef("%s", delegationsPaused)
			}
		})
	})
	remove := a.deleteCommand("remove EMAIL", "Remove a person: end their tokens, and pause their delegations", "/v1/people/%s",
		"Removed %s. "+delegationsPaused, listPeople)
	return group("people", "List, invite and remove people", list, a.invite(), role, a.setOperator(), a.resetPassword(), remove, a.confirmPeople())
}

func changePerson(email string) apiclient.Route {
	return apiclient.To("PATCH /v1/people/%s", email).IfNotFound(listPeople)
}

func describeStatus(p account.Person) string {
	switch {
	case p.InviteExpired:
		return "invitation expired; to send it again: " + safetext.Shell("countersign", "people", "invite", p.Email, "--role", string(p.Role))
	case p.Invited:
		return "invited, until " + formatTime(p.InviteExpiresAt)
	case p.Operator:
		return "operator"
	default:
		return "joined"
	}
}

func (a *app) invite() *cobra.Command {
	var role string
	cmd := remote(asPerson, "invite EMAIL", "Invite a person, or send their invitation again", func(ctx context.Context, c *apiclient.Client, args []string) error {
		invitation := account.Invitation{Email: args[0], Role: identity.Role(role)}
		return showCall(ctx, a, c, apiclient.To("POST /v1/people"), invitation, func(p *printer, person account.Person) {
			p.linef("Invited %s as %s. Pass this on to them. It is shown only this once, and works once within 7 days:", person.Email, person.Role)
			p.link(cmp.Or(person.PublicURL, c.URL), person.Invite)
		})
	})
	cmd.Flags().StringVar(&role, "role", string(identity.Member), "their `ROLE`: "+join(identity.Roles()))
	return cmd
}

// link prints the two ways to use an invitation or a reset link.
func (p *printer) link(serverURL, invite string) {
	p.linef("\n  %s\n\nOr, in a terminal:\n\n  %s", web.JoinLink(serverURL, invite), safetext.Shell("countersign", "login", "--invite", invite, "--url", serverURL))
}

func (a *app) resetPassword() *cobra.Command {
	return remote(asPerson, "reset EMAIL", "Get a link with which a person sets a new password", func(ctx context.Context, c *apiclient.Client, args []string) error {
		return showCall(ctx, a, c, apiclient.To("POST /v1/people/%s/reset", args[0]).IfNotFound(listPeople), nil, func(p *printer, person account.Person) {
			p.linef("Pass this on to %s, and nobody else. It is shown only this once, and works once within an hour:", person.Email)
			p.link(cmp.Or(person.PublicURL, c.URL), person.Invite)
		})
	})
}

func (a *app) setOperator() *cobra.Command {
	var off bool
	cmd := remote(asPerson, "operator EMAIL", "Make an owner or admin an operator", func(ctx context.Context, c *apiclient.Client, args []string) error {
		return showCall(ctx, a, c, changePerson(args[0]), map[string]bool{"operator": !off}, (*printer).operator)
	})
	cmd.Flags().BoolVar(&off, "off", false, "end their being an operator instead")
	return cmd
}

func (p *printer) operator(person account.Person) {
	if person.Operator {
		p.linef("%s is an operator of the workspace %s, and can change its connectors and actions.", person.Email, person.Workspace)
	} else {
		p.linef("%s is not an operator now.", person.Email)
	}
}
