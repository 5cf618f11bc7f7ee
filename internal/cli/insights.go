package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/countersign-gate/countersign/internal/fault"
	"github.com/countersign-gate/countersign/internal/store"
)

func (a *app) insights() *cobra.Command {
	list := remote(asPerson, "list", "List the insights, newest first", func(ctx context.Context, c *client, _ []string) error {
		all, err := listAll[store.Insight](ctx, c, "/v1/insights")
		if err != nil {
			return err
		}
		return showTable(a, all, "There are no insights.", "ID\tRAISED\tKIND\tTRACE ID\tMESSAGE", func(i store.Insight) []string {
			return []string{i.ID, moment(i.At), string(i.Kind), i.TraceID, i.Message}
		})
	})
	dismiss := remote(asPerson, "dismiss ID", "Take an insight off the list", func(ctx context.Context, c *client, args []string) error {
		if _, err := call[nothing](ctx, c, to("DELETE /v1/insights/%s", args[0]), nil); err != nil {
			return advise(err, fault.NotFound, "`countersign insights` lists them")
		}
		return a.showf(nothing{}, "Dismissed %s.", args[0])
	})
	return group("insights", "See what went unanswered or undelivered", list, dismiss)
}
