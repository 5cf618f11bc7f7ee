package cli

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/countersign-gate/countersign/internal/app/apiclient"
	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/manage/admin"
	"github.com/countersign-gate/countersign/internal/record/store"
)

const findPulls = "`countersign campaigns` lists the pulls in force"

func (a *app) stop() *cobra.Command {
	var (
		agents []string
		lift   bool
		pull   string
		cmd    *cobra.Command
	)
	cmd = remote(asPerson, "stop", "Pull the kill switch: deny everything that agents propose", func(ctx context.Context, c *apiclient.Client, _ []string) error {
		switch onePull := cmd.Flags().Changed("pull"); {
		case onePull && (!lift || pull == ""):
			return errors.New("to lift one pull, write --lift --pull ID: " + findPulls)
		case !lift:
			return a.pullKillSwitch(ctx, c, agents)
		case onePull:
			return a.liftPart(ctx, c, apiclient.To("DELETE /v1/kill-switch/pulls/%s", pull),
				"The kill switch is off.", "That pull is lifted. The kill switch is still on:")
		case len(agents) == 0:
			return a.liftAll(ctx, c)
		case len(agents) > 1 || agents[0] == "":
			return errors.New("lift one agent at a time, with --lift --agent NAME")
		}
		return a.liftPart(ctx, c, apiclient.To("DELETE /v1/kill-switch/agents/%s", agents[0]),
			"The kill switch no longer stops "+agents[0]+".", "No pull names "+agents[0]+" now, but it is still stopped:")
	})
	cmd.Flags().StringArrayVar(&agents, "agent", nil, "stop only the agent `NAME`; repeat for more. With --lift, release only that agent")
	cmd.Flags().BoolVar(&lift, "lift", false, "lift the kill switch: every pull, unless --agent or --pull is given")
	cmd.Flags().StringVar(&pull, "pull", "", "with --lift, lift only the pull with this `ID`")
	cmd.MarkFlagsMutuallyExclusive("agent", "pull")
	return cmd
}

func (a *app) pullKillSwitch(ctx context.Context, c *apiclient.Client, agents []string) error {
	pull := action.Campaign{Name: action.KillSwitch, Agents: agents}
	return showCall(ctx, a, c, apiclient.To("POST /v1/campaigns"), pull, func(p *printer, on store.Campaign) {
		p.linef("The kill switch is on for %s. An admin lifts it with `countersign stop --lift`.", cmp.Or(join(on.Agents), "every agent"))
	})
}

func (a *app) liftAll(ctx context.Context, c *apiclient.Client) error {
	_, err := apiclient.Call[apiclient.NoContent](ctx, c, apiclient.To("DELETE /v1/campaigns/%s", action.KillSwitch), nil)
	if err != nil && !fault.Is(err, fault.NotFound) {
		return err
	}
	return a.showf(apiclient.NoContent{}, "The kill switch is off.")
}

// liftPart lifts one pull or one agent, and lists the pulls that remain.
func (a *app) liftPart(ctx context.Context, c *apiclient.Client, r apiclient.Route, off, stillOn string) error {
	return showCall(ctx, a, c, r.IfNotFound(findPulls), nil, func(p *printer, lifted admin.Lifted) {
		if len(lifted.StillOn) == 0 {
			p.linef("%s", off)
			return
		}
		p.linef("%s", stillOn)
		for _, pull := range lifted.StillOn {
			p.linef("  %s  %s stopped %s at %s", pull.ID, pull.By, cmp.Or(join(pull.Agents), "every agent"), formatTime(pull.At))
		}
	})
}
