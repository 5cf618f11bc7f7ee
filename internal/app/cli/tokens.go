package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/countersign-gate/countersign/internal/app/apiclient"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/base/safetext"
	"github.com/countersign-gate/countersign/internal/manage/account"
)

func (a *app) tokens() *cobra.Command {
	list := remote(asPerson, "list", "List API tokens", func(ctx context.Context, c *apiclient.Client, _ []string) error {
		all, err := apiclient.ListAll[account.Token](ctx, c, "/v1/tokens")
		if err != nil {
			return err
		}
		people, err := apiclient.ListAll[account.Person](ctx, c, "/v1/people")
		if err != nil {
			return err
		}
		emails := map[string]string{}
		for _, person := range people {
			emails[person.ID] = person.Email
		}
		return showTable(a, all, "There are no API tokens.", "ID\tPERMISSIONS\tMAKER\tCREATED\tNAME", func(t account.Token) []string {
			return []string{t.ID, join(t.Permissions), cmp.Or(emails[t.Maker], t.Maker), formatTime(t.CreatedAt), t.Name}
		})
	})
	revoke := a.deleteCommand("revoke ID", "End an API token", "/v1/tokens/%s",
		"Revoked the token %s.", "`countersign tokens` lists them, with their ids")
	return group("tokens", "List, create and revoke API tokens", list, a.createToken(), revoke)
}

func (a *app) createToken() *cobra.Command {
	var permissions []string
	cmd := remote(asPerson, "create NAME", "Make a token for a script; none can answer a request", func(ctx context.Context, c *apiclient.Client, args []string) error {
		order := account.NewToken{Name: args[0]}
		for _, permission := range permissions {
			order.Permissions = append(order.Permissions, identity.Permission(permission))
		}
		return showCall(ctx, a, c, apiclient.To("POST /v1/tokens"), order, func(p *printer, token account.Token) {
			p.linef("The token %s may %s. It is shown only this once:\n\n  export %s=%s %s=%s",
				token.ID, join(token.Permissions), apiclient.EnvURL, safetext.Shell(c.URL), envToken, safetext.Shell(token.Token))
		})
	})
	cmd.Flags().StringSliceVar(&permissions, "permission", []string{string(identity.Read)},
		"a `PERMISSION` among "+join(identity.Permissions())+"; repeat for more")
	return cmd
}
