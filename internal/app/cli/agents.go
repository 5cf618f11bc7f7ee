package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/countersign-gate/countersign/internal/app/apiclient"
	"github.com/countersign-gate/countersign/internal/manage/admin"
	"github.com/countersign-gate/countersign/internal/record/store"
)

func (a *app) agents() *cobra.Command {
	list := tableCommand(a, "List the workspace's agents", "/v1/agents",
		"There are no agents. Add one to the workspace file, and apply it.",
		"NAME\tFIRST RUN\tWITHIN\tBUDGET\tSCOPES\tDELEGATORS\tSTOPPED BY", func(agent admin.Agent) []string {
			return []string{
				agent.Name, describeFirstRun(agent), agent.Within, strings.Join(each(agent.Budgets, describeBudget), "; "), join(agent.Scopes),
				join(agent.Delegators), join(each(agent.StoppedBy, func(p store.Pull) string { return p.By })),
			}
		})
	end := remote(asPerson, "end-first-run NAME", "Sign off an agent's first run", func(ctx context.Context, c *apiclient.Client, args []string) error {
		r := apiclient.To("POST /v1/agents/%s/end-first-run", args[0]).IfNotFound("`countersign agents` lists them")
		return showCall(ctx, a, c, r, nil, func(p *printer, agent admin.Agent) {
			p.linef("The first run of %s is over. What its policy permits now runs without a person, the floor aside.", agent.Name)
		})
	})
	return group("agents", "List agents, and end their first runs", list, end)
}

func describeFirstRun(agent admin.Agent) string {
	switch {
	case !agent.FirstRun:
		return "over"
	case agent.HadVerdict:
		return "under way"
	default:
		return "not begun"
	}
}
