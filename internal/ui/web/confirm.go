package web

import (
	"slices"

	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/manage/account"
)

// maxRosterBytes is enough for some thousands of people.
const maxRosterBytes = 1 << 20

type confirmPage struct {
	Code, Workspace string
	Rows            []confirmRow
	// Added is someone who is not in the backup. Links is set once the people are confirmed.
	Added string
	Links []confirmedLink
}

type confirmRow struct {
	identity.Account
	Keep bool
}

type confirmedLink struct {
	identity.Account
	URL string
}

// Roles lists the roles.
func (confirmPage) Roles() []identity.Role { return identity.Roles() }

// confirmPages are where the operator says who belongs in a workspace that was restored.
func (s *Site) confirmPages() {
	const title = "Confirm the people"
	page := s.page("confirm")
	load := func(v *Visit, code string) (confirmPage, error) {
		roster, err := s.Accounts.ToConfirm(v.Context(), code)
		data := confirmPage{Code: code, Workspace: roster.Workspace}
		for _, person := range roster.People {
			data.Rows = append(data.Rows, confirmRow{Account: person.Account})
		}
		return data, err
	}
	s.HandleOpen("GET /confirm", func(v *Visit) error {
		data, err := load(v, v.Query("code"))
		if err != nil {
			return err
		}
		return v.Render(page, title, data)
	})
	s.HandleOpen("POST /confirm", func(v *Visit) error {
		if err := v.readForm(maxRosterBytes); err != nil {
			return err
		}
		data, err := load(v, v.Form("code"))
		if err != nil {
			return err
		}
		roster, err := s.Accounts.Confirm(v.Context(), data.readChoices(v))
		for _, person := range roster.People {
			data.Links = append(data.Links, confirmedLink{person.Account, JoinLink(s.PublicURL.String(), person.Invite)})
		}
		return v.RenderFailed(page, title, data, err)
	})
}

// readChoices fills the page in as it was sent, and returns whom it confirms.
func (p *confirmPage) readChoices(v *Visit) account.Confirmation {
	confirmation := account.Confirmation{Code: p.Code}
	p.Added = v.Form("added")
	for i := range p.Rows {
		row := &p.Rows[i]
		if row.Keep = slices.Contains(v.Request.PostForm["keep"], row.ID); row.Keep {
			row.Role, row.Operator = identity.Role(v.Form("role-"+row.ID)), slices.Contains(v.Request.PostForm["operator"], row.ID)
			confirmation.People = append(confirmation.People, account.Confirmed{Email: row.Email, Role: row.Role, Operator: &row.Operator})
		}
	}
	if p.Added != "" {
		confirmation.People = append(confirmation.People, account.Confirmed{Email: p.Added, Role: identity.Owner, Operator: new(true)})
	}
	return confirmation
}

// ConfirmLink is the page on which the people of a restored workspace are confirmed.
func ConfirmLink(publicURL, code string) string { return publicURL + "/confirm?code=" + code }
