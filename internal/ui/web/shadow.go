package web

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/countersign-gate/countersign/internal/approve/inbox"
	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/record/store"
)

const maxShadowDays = 3650

type shadowPage struct {
	Days     int
	Findings []shadowFinding
	// Silent names the file's shadow rules that have nothing to report.
	Silent []string
}

type shadowFinding struct {
	store.ShadowFinding
	Cards []inbox.Card
}

// Periods lists the lengths, in days, that the page offers.
func (shadowPage) Periods() []int { return []int{1, 7, 30, 90} }

func (s *Site) shadows(v *Visit) (page shadowPage, err error) {
	if page.Days, err = strconv.Atoi(cmp.Or(v.Query("days"), "7")); err != nil || page.Days < 1 || page.Days > maxShadowDays {
		return page, fault.New(fault.Invalid, "the period is a number of days, from 1 to %d", maxShadowDays)
	}
	findings, err := s.Admin.Shadows(v.Context(), v.Person, s.Now().AddDate(0, 0, -page.Days))
	if err != nil {
		return page, err
	}
	for _, finding := range findings {
		shown := shadowFinding{ShadowFinding: finding}
		for _, id := range finding.Examples {
			card, err := s.Inbox.Action(v.Context(), v.Person, id)
			if err != nil {
				return page, err
			}
			shown.Cards = append(shown.Cards, card)
		}
		page.Findings = append(page.Findings, shown)
	}
	current, err := s.Admin.File(v.Context(), v.Person)
	if err != nil {
		return page, err
	}
	for _, rule := range current.Rules {
		if name := action.RulePrefix + rule.Name; rule.Shadow && !slices.ContainsFunc(findings, func(f store.ShadowFinding) bool { return f.Rule == name }) {
			page.Silent = append(page.Silent, name)
		}
	}
	return page, nil
}
