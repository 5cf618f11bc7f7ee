package web

import (
	"strings"

	"github.com/countersign-gate/countersign/internal/base/action"
)

func (s *Site) killSwitchPages() {
	s.handleEveryTime("POST /kill-switch", func(v *Visit) error {
		campaign, message := action.Campaign{Name: action.KillSwitch}, "All agents are stopped."
		if agent := v.Form("agent"); agent != "" {
			campaign.Agents, message = []string{agent}, "The agent "+agent+" is stopped."
		}
		_, err := s.Admin.StartCampaign(v.Context(), v.Person, campaign)
		return v.finish(err, message)
	})
	s.Handle("POST /kill-switch/lift", func(v *Visit) error {
		stillOn, err := s.Admin.LiftPull(v.Context(), v.Person, v.Form("pull"))
		if err != nil || len(stillOn) == 0 {
			return v.finish(err, "The kill switch is lifted.")
		}
		var stopped []string
		for _, pull := range stillOn {
			stopped = append(stopped, agentsOf(pull.Agents))
		}
		return v.redirect(v.here(), flash{Text: "That one is lifted. The kill switch is still on for " + strings.Join(stopped, ", and for ") + ".", Tone: warning})
	})
}

// agentsOf names those whom a pull stops.
func agentsOf(agents []string) string {
	if len(agents) == 0 {
		return "all agents"
	}
	return strings.Join(agents, ", ")
}
