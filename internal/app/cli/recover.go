package cli

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/countersign-gate/countersign/internal/manage/account"
	"github.com/countersign-gate/countersign/internal/record/store"
	"github.com/countersign-gate/countersign/internal/ui/web"
)

func (a *app) recoverAccess() *cobra.Command {
	var (
		location, publicURL, space string
		operator                   bool
	)
	cmd := command("recover EMAIL", "Let someone who is locked out set a new password, or make them an operator", func(ctx context.Context, args []string) error {
		return withDatabase(ctx, location, func(s *store.Store) error {
			accounts := account.New(s, 0, slog.Default())
			if operator {
				person, err := accounts.RecoverOperator(ctx, args[0], space)
				if err != nil {
					return err
				}
				return a.show(person, func(p *printer) { p.operator(person) })
			}
			address, err := a.linkAddress(ctx, s, publicURL)
			if err != nil {
				return err
			}
			invite, err := accounts.Recover(ctx, args[0], space)
			if err != nil {
				return err
			}
			return a.show(struct {
				Invite string `json:"invite"`
				Link   string `json:"link"`
			}{invite, web.JoinLink(address, invite)}, func(p *printer) {
				p.linef("This link works once, within an hour:")
				p.link(address, invite)
			})
		})
	})
	databaseFlag(cmd, &location)
	cmd.Flags().StringVar(&publicURL, "public-url", "", "the `URL` at which people reach the server, if not the one that it last started with")
	bindFlagsToEnv(cmd)
	cmd.Flags().StringVar(&space, "workspace", "", "the workspace's `ID`, if they have several")
	cmd.Flags().BoolVar(&operator, "operator", false, "make this owner or admin an operator, and leave their password as it is")
	return cmd
}

// linkAddress returns the URL that was given, or else the one that the server saved.
func (a *app) linkAddress(ctx context.Context, s *store.Store, given string) (string, error) {
	if given != "" {
		address, err := serverURL(given, savedLogin{})
		if err != nil {
			return "", fmt.Errorf("--public-url is not a plain http or https URL: write it as in http://%s", defaultListen)
		}
		return address, nil
	}
	saved, err := s.ServerURL(ctx)
	if err != nil || saved != "" {
		return saved, err
	}
	a.stderr.linef("The database does not say where the server is, so the link has the default address. If that is wrong, give --public-url.")
	return "http://" + defaultListen, nil
}
