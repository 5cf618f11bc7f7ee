package web

import (
	"github.com/countersign-gate/countersign/internal/account"
	"github.com/countersign-gate/countersign/internal/identity"
	"github.com/countersign-gate/countersign/internal/paging"
)

type peoplePage struct {
	People paging.List[account.Person]
	Tokens []account.Token
	// Secret is an invitation's link or a token, which is shown this once.
	Secret, SecretFor string
}

// Roles lists the roles.
func (peoplePage) Roles() []identity.Role { return identity.Roles() }

// Maker names the person behind a token.
func (p peoplePage) Maker(token account.Token) string {
	for _, person := range p.People.Items {
		if person.ID == token.Maker {
			return person.Email
		}
	}
	return ""
}

func (s *Site) peoplePages() {
	s.AddNav("/people", "People", "people")
	page := s.page("people")
	show := func(v *Visit, data peoplePage) (err error) {
		if data.People, err = s.Accounts.People(v.Context(), v.Person, v.page(paging.MaxLimit)); err != nil {
			return err
		}
		tokens, err := s.Accounts.Tokens(v.Context(), v.Person, paging.Query{Limit: paging.MaxLimit})
		if err != nil {
			return err
		}
		data.Tokens = tokens.Items
		return v.Render(page, "People and tokens", data)
	}
	s.Handle("GET /people", func(v *Visit) error { return show(v, peoplePage{}) })
	s.Handle("POST /people", func(v *Visit) error {
		invited, err := s.Accounts.Invite(v.Context(), v.Person, account.Invitation{Email: v.Form("email"), Role: identity.Role(v.Form("role"))})
		if err != nil {
			return err
		}
		return show(v, peoplePage{Secret: JoinLink(s.PublicURL.String(), invited.Invite),
			SecretFor: "Send this link to " + invited.Email + ". It works once, within 7 days."})
	})
	s.Handle("POST /people/{id}/role", func(v *Visit) error {
		_, err := s.Accounts.SetRole(v.Context(), v.Person, v.id(), identity.Role(v.Form("role")))
		return v.finish(err, "The role is changed.")
	})
	s.Handle("POST /people/{id}/remove", func(v *Visit) error { return v.finish(s.Accounts.Remove(v.Context(), v.Person, v.id()), "Removed.") })
	s.Handle("POST /people/tokens", func(v *Visit) error {
		order := account.TokenOrder{Name: v.Form("name")}
		for _, permission := range v.Request.PostForm["permission"] {
			order.Permissions = append(order.Permissions, identity.Permission(permission))
		}
		token, err := s.Accounts.CreateToken(v.Context(), v.Person, order)
		if err != nil {
			return err
		}
		return show(v, peoplePage{Secret: token.Token, SecretFor: "Copy the token " + token.Name + " now."})
	})
	s.Handle("POST /people/tokens/{id}/revoke", func(v *Visit) error {
		return v.finish(s.Accounts.RevokeToken(v.Context(), v.Person, v.id()), "The token has ended.")
	})
}
