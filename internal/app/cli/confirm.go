package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/countersign-gate/countersign/internal/app/apiclient"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/base/safetext"
	"github.com/countersign-gate/countersign/internal/manage/account"
	"github.com/countersign-gate/countersign/internal/ui/web"
)

// confirmationLink is an [account.ConfirmationLink] with its address.
type confirmationLink struct {
	account.ConfirmationLink
	Link string `json:"link"`
}

func confirmationLinks(serverURL string, issued []account.ConfirmationLink) (links []confirmationLink) {
	for _, link := range issued {
		links = append(links, confirmationLink{link, web.ConfirmLink(serverURL, link.Code)})
	}
	return links
}

func (p *printer) confirmationLinks(links []confirmationLink) {
	for _, link := range links {
		p.linef("\n%s was restored, and nobody gets in until you have confirmed its people. With the server running, open this within a day:\n\n  %s\n",
			link.Workspace, link.Link)
		p.linef("Or, in a terminal:\n\n  %s\n", safetext.Shell("countersign", "people", "confirm", link.Link))
	}
}

func (a *app) confirmPeople() *cobra.Command {
	var (
		address   string
		operators []string
	)
	cmd := command("confirm LINK [EMAIL[:ROLE]]...", "After a restore, say who belongs here", func(ctx context.Context, args []string) error {
		inLink, code, isLink := strings.Cut(args[0], web.ConfirmLink("", ""))
		if !isLink {
			inLink, code = "", args[0]
		}
		saved, err := readLogin()
		if err != nil {
			return err
		}
		if address, err = serverURL(cmp.Or(address, inLink), saved); err != nil {
			return err
		}
		c := apiclient.New(address, "", "")
		if len(args) == 1 {
			return a.listToConfirm(ctx, c, code)
		}
		confirmation := account.Confirmation{Code: code}
		if confirmation.People, err = confirmedPeople(args[1:], operators); err != nil {
			return err
		}
		return showCall(ctx, a, c, apiclient.To("POST /v1/restore/confirm"), confirmation, func(p *printer, roster account.Roster) {
			p.linef("Everyone else is removed. Pass each their own link. It is shown only this once, and sets a new password within 7 days:")
			for _, person := range roster.People {
				p.linef("\n%s, %s:\n  %s", person.Email, describeRole(person), web.JoinLink(address, person.Invite))
			}
			p.linef("\nIn a terminal, each can run `countersign login --invite LINK --url %s`.", address)
		})
	})
	cmd.Long = "With only the link that the restore printed, list the people in the backup. With addresses, keep those people,\n" +
		"remove all others, and print a link for each that sets a new password. A role changes theirs, or adds someone new."
	cmd.Flags().StringVar(&address, "url", "", "the server's `URL`, if not the one in the link")
	cmd.Flags().StringArrayVar(&operators, "operator", nil, "make this `EMAIL` an operator, in the place of those in the backup; repeat for each")
	return cmd
}

func confirmedPeople(args, operators []string) (people []account.Confirmed, err error) {
	for _, arg := range args {
		email, role, _ := strings.Cut(arg, ":")
		people = append(people, account.Confirmed{Email: email, Role: identity.Role(role)})
		if len(operators) > 0 {
			people[len(people)-1].Operator = new(false)
		}
	}
	for _, email := range operators {
		i := slices.IndexFunc(people, func(p account.Confirmed) bool { return strings.EqualFold(p.Email, email) })
		if i < 0 {
			return nil, fmt.Errorf("the operator %s is not among the people that you confirm: name them there too", email)
		}
		people[i].Operator = new(true)
	}
	return people, nil
}

func (a *app) listToConfirm(ctx context.Context, c *apiclient.Client, code string) error {
	return showCall(ctx, a, c, apiclient.To("POST /v1/restore/people"), map[string]string{"code": code}, func(p *printer, roster account.Roster) {
		p.linef("These were the people of %s when the backup was made:\n", roster.Workspace)
		for _, person := range roster.People {
			p.linef("  %s, %s", person.Email, describeRole(person))
		}
		p.linef("\nRun this again with the address of each who belongs today, and :ROLE after it if that has changed. All others are removed.")
	})
}

func describeRole(person account.Person) string {
	if person.Operator {
		return string(person.Role) + " and operator"
	}
	return string(person.Role)
}
