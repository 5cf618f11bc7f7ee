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
			return a.liftPull(ctx, c, pull)
		case len(agents) == 0:
			return a.liftAll(ctx, c)
		case len(agents) > 1 || agents[0] == "":
			return errors.New("lift one agent at a time, with --lift --agent NAME")
		}
		return a.liftAgent(ctx, c, agents[0])
	})
	cmd.Flags().StringArrayVar(&agents, "agent", nil, "stop only the agent `NAME`; repeat for more. With --lift, release only that agent")
	cmd.Flags().BoolVar(&lift, "lift", false, "lift the kill switch: every pull, unless --agent or --pull is given")
	cmd.Flags().StringVar(&pull, "pull", "", "with --lift, lift only the pull with this `ID`")
	cmd.MarkFlagsMutuallyExclusive("agent", "pull")
	return cmd
}

func (a *app) pullKillSwitch(ctx context.Context, c *apiclient.Client, agents []string) error {
	on, err := apiclient.Call[store.Campaign](ctx, c, apiclient.To("POST /v1/campaigns"), action.Campaign{Name: action.KillSwitch, Agents: agents})
	if err != nil {
		return err
	}
	return a.showf(on, "The kill switch is on for %s. An admin lifts it with `countersign stop --lift`.", cmp.Or(join(on.Agents), "every agent"))
}

func (a *app) liftAll(ctx context.Context, c *apiclient.Client) error {
	_, err := apiclient.Call[apiclient.NoContent](ctx, c, apiclient.To("DELETE /v1/campaigns/%s", action.KillSwitch), nil)
	if err != nil && !fault.Is(err, fault.NotFound) {
		return err
	}
	return a.showf(apiclient.NoContent{}, "The kill switch is off.")
}

func (a *app) liftPull(ctx context.Context, c *apiclient.Client, id string) error {
	lifted, err := apiclient.Call[admin.Lifted](ctx, c, apiclient.To("DELETE /v1/kill-switch/pulls/%s", id), nil)
	if err != nil {
		return advise(err, fault.NotFound, findPulls)
	}
	return a.showLifted(lifted, "The kill switch is off.", "That pull is lifted. The kill switch is still on:")
}

func (a *app) liftAgent(ctx context.Context, c *apiclient.Client, name string) error {
	lifted, err := apiclient.Call[admin.Lifted](ctx, c, apiclient.To("DELETE /v1/kill-switch/agents/%s", name), nil)
	if err != nil {
		return advise(err, fault.NotFound, findPulls)
	}
	return a.showLifted(lifted, "The kill switch no longer stops "+name+".", "No pull names "+name+" now, but it is still stopped:")
}

func (a *app) showLifted(lifted admin.Lifted, off, stillOn string) error {
	if len(lifted.StillOn) == 0 {
		return a.showf(lifted, "%s", off)
	}
	return a.show(lifted, func(p *printer) {
		p.linef("%s", stillOn)
		for _, pull := range lifted.StillOn {
			p.linef("  %s  %s stopped %s at %s", pull.ID, pull.By, cmp.Or(join(pull.Agents), "every agent"), formatTime(pull.At))
		}
	})
}
