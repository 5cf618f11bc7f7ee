package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"
)

func (a *app) eraseVersion() *cobra.Command {
	var yes bool
	cmd := remote(asPerson, "erase VERSION", "Erase the text of an old version, for good", func(ctx context.Context, c *client, args []string) error {
		if _, err := strconv.ParseUint(args[0], 10, 31); err != nil {
			return fmt.Errorf("%q is not a version's number: `countersign versions` lists them", args[0])
		} else if !yes {
			return errors.New("an erasure cannot be undone: add --yes")
		}
		if _, err := call[nothing](ctx, c, to("POST /v1/workspace/versions/%s/erase", args[0]), nil); err != nil {
			return err
		}
		return a.showf(nothing{}, "The text of version %s is erased. Its digest stays in the trail, and backups keep what they had.", args[0])
	})
	cmd.Flags().BoolVar(&yes, "yes", false, "go ahead")
	return cmd
}
