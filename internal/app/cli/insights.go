package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/countersign-gate/countersign/internal/app/apiclient"
	"github.com/countersign-gate/countersign/internal/base/safetext"
	"github.com/countersign-gate/countersign/internal/manage/admin"
	"github.com/countersign-gate/countersign/internal/record/store"
)

const findInsights = "`countersign insights` lists them"

func (a *app) insights() *cobra.Command {
	list := tableCommand(a, "List the insights, newest first", "/v1/insights",
		"There are no insights.", "ID\tRAISED\tKIND\tTRACE ID\tMESSAGE", func(i store.Insight) []string {
			return []string{i.ID, formatTime(i.At), string(i.Kind), i.TraceID, i.Message}
		})
	dismiss := a.deleteCommand("dismiss ID", "Take an insight off the list", "/v1/insights/%s",
		"Dismissed %s.", findInsights)
	return group("insights", "See suggested and failing rules, and what went unanswered or undelivered", list, a.showInsight(), a.acceptInsight(), dismiss)
}

func (a *app) showInsight() *cobra.Command {
	return remote(asPerson, "show ID", "Show an insight, with the backtest of a suggested rule", func(ctx context.Context, c *apiclient.Client, args []string) error {
		return showCall(ctx, a, c, apiclient.To("GET /v1/insights/%s", args[0]).IfNotFound(findInsights), nil, func(p *printer, s admin.Suggestion) {
			p.linef("Insight %s: %s", s.ID, s.Kind)
			p.field("Raised", formatTime(s.At))
			p.field("Message", s.Message)
			p.field("Trace id", s.TraceID)
			p.field("Delegation", s.Delegation)
			if s.Backtest == nil {
				return
			}
			p.linef("\nrules:")
			p.lines("  ", s.Rule)
			p.linef("")
			p.backtest(s.Backtest)
			p.linef("An owner or admin adds it with: %s", safetext.Shell("countersign", "insights", "accept", s.ID))
		})
	})
}

func (a *app) acceptInsight() *cobra.Command {
	return remote(asPerson, "accept ID", "Add a suggested rule to the workspace file", func(ctx context.Context, c *apiclient.Client, args []string) error {
		r := apiclient.To("POST /v1/insights/%s/accept", args[0]).IfNotFound(findInsights)
		return showCall(ctx, a, c, r, nil, func(p *printer, applied admin.Applied) {
			p.linef("Version %d is in force, with the rule. Copy it into your own file, or your next apply removes it:\n\n"+
				"  countersign versions show %[1]d", applied.Version)
		})
	})
}
