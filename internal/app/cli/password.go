package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/countersign-gate/countersign/internal/app/apiclient"
	"github.com/countersign-gate/countersign/internal/base/safetext"
	"github.com/countersign-gate/countersign/internal/manage/account"
)

var errNoTerminal = errors.New("there is no terminal on which to ask for the password: pipe it in, with --password-stdin")

func (a *app) changePassword() *cobra.Command {
	var fromStdin bool
	cmd := remote(asPerson, "password", "Change your password, and end your other sign-ins", func(ctx context.Context, c *apiclient.Client, _ []string) error {
		a.warnIfUnencrypted(c.URL)
		change, err := a.askPasswordChange(ctx, fromStdin)
		if err != nil {
			return err
		}
		if _, err := apiclient.Call[apiclient.NoContent](ctx, c, apiclient.To("POST /v1/password"), change); err != nil {
			return err
		}
		return a.showf(apiclient.NoContent{}, "Your password for this workspace is changed, and your other sign-ins to it have ended.\n"+
			"Your API tokens still work: `countersign tokens` lists them.")
	})
	cmd.Flags().BoolVar(&fromStdin, "password-stdin", false, "read the current password and the new one from the first two lines of stdin")
	return cmd
}

func (a *app) askPasswordChange(ctx context.Context, fromStdin bool) (change account.PasswordChange, err error) {
	switch {
	case fromStdin:
		lines, err := a.readLines(2)
		if err == nil && lines[1] == "" {
			err = errors.New("stdin has no new password: give the current one on its first line, and the new one on its second")
		}
		return account.PasswordChange{Current: lines[0], New: lines[1]}, err
	case !a.onTerminal():
		return change, errNoTerminal
	}
	if change.Current, err = a.askHidden(ctx, "Current password: "); err == nil {
		change.New, err = a.choosePassword(ctx)
	}
	return change, err
}

func (a *app) choosePassword(ctx context.Context) (string, error) {
	password, err := a.askHidden(ctx, "Choose a password: ")
	if err != nil {
		return "", err
	}
	again, err := a.askHidden(ctx, "Type it again: ")
	if err == nil && again != password {
		err = errors.New("the two passwords differ, and nothing was sent: run the command again")
	}
	return password, err
}

// afterReset shows a person the tokens that their new password has not ended.
func (p *printer) afterReset(tokens []account.Token) {
	p.linef("Your password is reset, and your other sign-ins have ended.")
	if len(tokens) == 0 {
		p.linef("You have no API tokens.")
		return
	}
	p.linef("Your API tokens still work. Revoke any that you did not make, or that someone else may have:")
	for _, token := range tokens {
		p.linef("\n  %q may %s, and was made at %s\n  %s", token.Name, join(token.Permissions), formatTime(token.CreatedAt),
			safetext.Shell("countersign", "tokens", "revoke", token.ID))
	}
}
