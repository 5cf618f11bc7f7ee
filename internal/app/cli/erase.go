package cli

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/countersign-gate/countersign/internal/app/apiclient"
	"github.com/countersign-gate/countersign/internal/manage/audit"
)

func (a *app) eraseAction() *cobra.Command {
	return a.erase("erase TRACE_ID", "Erase a settled action's parameters, context and result, for good", "/v1/trail/actions/", func(string) error { return nil })
}

func (a *app) eraseVersion() *cobra.Command {
	return a.erase("erase VERSION", "Erase the text of an old version, for good", "/v1/workspace/versions/", checkVersion)
}

// erase makes a command that erases one of the things under a path of the API.
func (a *app) erase(use, short, path string, check func(id string) error) *cobra.Command {
	var yes, vacuum bool
	cmd := remote(asPerson, use, short, func(ctx context.Context, c *apiclient.Client, args []string) error {
		if err := check(args[0]); err != nil {
			return err
		} else if !yes {
			return errors.New("an erasure cannot be undone: add --yes")
		}
		reply, err := c.Send(ctx, apiclient.To("POST "+path+"%s/erase?vacuum=%s", args[0], strconv.FormatBool(vacuum)), nil, nil)
		if err != nil {
			return err
		}
		defer func() { _ = reply.Body.Close() }()
		remains := strings.Replace(reply.Header.Get(audit.RemainsHeader), "TRACE_ID", args[0], 1)
		if remains == "" {
			return errors.New("it is deleted, but this server is too old to vacuum, or to say what remains: upgrade it, and erase again")
		}
		return a.showf(map[string]string{"remains": remains}, "%s", remains)
	})
	cmd.Flags().BoolVar(&yes, "yes", false, "go ahead")
	cmd.Flags().BoolVar(&vacuum, "vacuum", false, "on PostgreSQL, also rewrite the table without the bytes; every workspace waits meanwhile")
	return cmd
}
