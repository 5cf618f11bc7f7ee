package web

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/action"
	"github.com/countersign-gate/countersign/internal/delegation"
	"github.com/countersign-gate/countersign/internal/fault"
	"github.com/countersign-gate/countersign/internal/inbox"
	"github.com/countersign-gate/countersign/internal/paging"
	"github.com/countersign-gate/countersign/internal/store"
	"github.com/countersign-gate/countersign/internal/visible"
	"github.com/countersign-gate/countersign/internal/workspace"
)

// delegationForm is a delegation's settings as a person types them.
type delegationForm struct {
	Agent, Title, AskOver, Cap          string
	AskBeforeExternal, StopWhileWaiting bool
}

func formOf(d delegation.Delegation) delegationForm {
	form := delegationForm{Title: d.Title, AskBeforeExternal: d.Toggles.AskBeforeExternal, StopWhileWaiting: d.Toggles.StopWhileWaiting}
	if d.Toggles.AskOver != nil {
		form.AskOver = d.Toggles.AskOver.String()
	}
	if d.Toggles.Cap != nil {
		form.Cap = d.Toggles.Cap.String()
	}
	return form
}

func (v *Visit) delegationForm() (form delegationForm, toggles action.Toggles, err error) {
	form = delegationForm{v.Form("agent"), v.Form("title"), v.Form("ask_over"), v.Form("cap"), v.Form("ask_before_external") != "", v.Form("stop_while_waiting") != ""}
	toggles = action.Toggles{AskBeforeExternal: form.AskBeforeExternal, StopWhileWaiting: form.StopWhileWaiting}
	if toggles.AskOver, err = optionalAmount(form.AskOver); err == nil {
		toggles.Cap, err = optionalAmount(form.Cap)
	}
	return form, toggles, err
}

func optionalAmount(text string) (*action.Amount, error) {
	if text = strings.TrimSpace(text); text == "" {
		return nil, nil
	}
	amount, err := action.ParseAmount(text)
	if err != nil {
		return nil, fault.New(fault.Invalid, "%v", err)
	}
	return &amount, nil
}

type delegationPage struct {
	delegation.Delegation
	Form     delegationForm
	Timeline paging.List[inbox.Card]
}

type keyPage struct {
	delegation.Delegation
	Export, FirstProposal string
}

func (s *Site) delegationPages() {
	s.AddNav("/delegations", "Delegations", "job")
	list, create, one, key := s.page("delegations"), s.page("delegate"), s.page("delegation"), s.page("key")
	s.Handle("GET /delegations", func(v *Visit) error {
		delegations, err := s.Delegations.List(v.Context(), v.Person, v.page(rowsOnPage))
		if err != nil {
			return err
		}
		return v.Render(list, "Delegations", delegations)
	})
	s.Handle("GET /delegations/new", func(v *Visit) error {
		return v.Render(create, "New delegation", delegationForm{Agent: v.Query("agent")})
	})
	s.Handle("POST /delegations", func(v *Visit) error {
		var made delegation.Delegation
		form, toggles, err := v.delegationForm()
		if err == nil {
			made, err = s.Delegations.Create(v.Context(), v.Person, delegation.Order{Agent: form.Agent, Title: form.Title, Toggles: toggles})
		}
		if err != nil {
			return v.RenderFailed(create, "New delegation", form, err)
		}
		return s.showKey(v, key, made)
	})
	s.Handle("GET /delegations/{id}", func(v *Visit) error {
		d, err := s.Delegations.Get(v.Context(), v.Person, v.id())
		if err != nil {
			return err
		}
		timeline, err := s.Inbox.Timeline(v.Context(), v.Person, d.ID, v.page(rowsOnPage))
		if err != nil {
			return err
		}
		return v.Render(one, d.Title, delegationPage{d, formOf(d), timeline})
	})
	s.Handle("POST /delegations/{id}", func(v *Visit) error {
		form, toggles, err := v.delegationForm()
		if err == nil {
			_, err = s.Delegations.Patch(v.Context(), v.Person, v.id(), delegation.Patch{Title: &form.Title, Toggles: delegation.TogglesPatch{
				AskBeforeExternal: &toggles.AskBeforeExternal, StopWhileWaiting: &toggles.StopWhileWaiting,
				AskOver: delegation.AmountPatch{Set: true, Amount: toggles.AskOver}, Cap: delegation.AmountPatch{Set: true, Amount: toggles.Cap},
			}})
		}
		return v.finish(err, "Saved.")
	})
	for verb, state := range map[string]store.DelegationState{"pause": store.Paused, "resume": store.Running, "done": store.Done, "revoke": store.Revoked} {
		s.Handle("POST /delegations/{id}/"+verb, func(v *Visit) error {
			_, err := s.Delegations.SetState(v.Context(), v.Person, v.id(), state)
			return v.finish(err, "The delegation is "+strings.ToLower(word(state))+".")
		})
	}
	s.Handle("POST /delegations/{id}/rotate", func(v *Visit) error {
		overlap := delegation.DefaultOverlap
		if v.Form("at_once") != "" {
			overlap = 0
		}
		rotated, err := s.Delegations.Rotate(v.Context(), v.Person, v.id(), overlap)
		if err != nil {
			return err
		}
		return s.showKey(v, key, rotated)
	})
}

func (s *Site) showKey(v *Visit, page *Page, d delegation.Delegation) error {
	current, err := s.Admin.File(v.Context(), v.Person)
	if err != nil {
		return err
	}
	proposal, err := json.Marshal(firstProposal(current.File, d))
	if err != nil {
		return err
	}
	return v.Render(page, "The agent’s key", keyPage{d,
		"export COUNTERSIGN_URL=" + visible.Shell(s.PublicURL.String()) + "\nexport COUNTERSIGN_KEY=" + d.Key,
		`curl "$COUNTERSIGN_URL/v1/actions" -H "Authorization: Bearer $COUNTERSIGN_KEY" \` + "\n  -d " + visible.Shell(string(proposal)),
	})
}

// firstProposal makes a harmless proposal that is likely to reach the Inbox.
func firstProposal(file *workspace.File, d delegation.Delegation) action.Proposal {
	p := action.Proposal{IdempotencyKey: "first-" + d.ID, Action: action.CreateTask,
		Parameters: jsontext.Value(`{"title":"Say hello","body":"This is my first proposal."}`)}
	agent := file.Agents[d.Agent]
	switch {
	case agent == nil:
	case agent.InScope(action.RequestScope):
		p.Action, p.Parameters = action.RequestScope, jsontext.Value(`{"scope":"tasks.create","why":"To try the Inbox out."}`)
	case !agent.InScope(action.CreateTask):
		names := slices.Sorted(maps.Keys(file.Actions))
		if i := slices.IndexFunc(names, func(name string) bool {
			return agent.InScope(name) && action.Facts{Risks: file.Actions[name].Risks}.OnlyReads()
		}); i >= 0 {
			p.Action, p.Parameters = names[i], jsontext.Value(`{}`)
		}
	}
	return p
}
