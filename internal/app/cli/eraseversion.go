package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/countersign-gate/countersign/internal/manage/audit"
)

func (a *app) eraseVersion() *cobra.Command {
	var yes, vacuum bool
	cmd := remote(asPerson, "erase VERSION", "Erase the text of an old version, for good", func(ctx context.Context, c *client, args []string) error {
		if _, err := strconv.ParseUint(args[0], 10, 31); err != nil {
			return fmt.Errorf("%q is not a version's number: `countersign versions` lists them", args[0])
		} else if !yes {
			return errors.New("an erasure cannot be undone: add --yes")
		}
		reply, err := c.send(ctx, to("POST /v1/workspace/versions/%s/erase?vacuum=%s", args[0], strconv.FormatBool(vacuum)), nil, nil)
		if err != nil {
			return err
		}
		defer func() { _ = reply.Body.Close() }()
		remains := reply.Header.Get(audit.RemainsHeader)
		return a.showf(map[string]string{"remains": remains}, "%s", remains)
	})
	cmd.Flags().BoolVar(&yes, "yes", false, "go ahead")
	cmd.Flags().BoolVar(&vacuum, "vacuum", false, "on PostgreSQL, also rewrite the table without the bytes; every workspace waits meanwhile")
	return cmd
}
