package web

import "github.com/countersign-gate/countersign/internal/action"

func (s *Site) killSwitchPages() {
	s.Handle("POST /kill-switch", func(v *Visit) error {
		campaign, message := action.Campaign{Name: action.KillSwitch}, "All agents are stopped."
		if agent := v.Form("agent"); agent != "" {
			campaign.Agents, message = []string{agent}, "The agent "+agent+" is stopped."
		}
		_, err := s.Admin.StartCampaign(v.Context(), v.Person, campaign)
		return v.finish(err, message)
	})
	s.Handle("POST /kill-switch/lift", func(v *Visit) error {
		return v.finish(s.Admin.StopCampaign(v.Context(), v.Person, action.KillSwitch), "The kill switch is lifted.")
	})
}
