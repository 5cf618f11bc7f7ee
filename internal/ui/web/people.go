package web

import (
	"slices"

	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/base/paging"
	"github.com/countersign-gate/countersign/internal/manage/account"
)

type peoplePage struct {
	Rows   []personRow
	Tokens []account.Token
	// Secret is a link or a token that has just been made.
	Secret, SecretFor string
}

// personRow is a person, with what the visitor may do to them.
type personRow struct {
	account.Person
	May account.Controls
}

// MayChangeRole reports whether there is another role to give them.
func (p personRow) MayChangeRole() bool {
	return slices.ContainsFunc(p.May.Roles, func(role identity.Role) bool { return role != p.Role })
}

// Roles lists the roles.
func (peoplePage) Roles() []identity.Role { return identity.Roles() }

// Maker names the person behind a token.
func (p peoplePage) Maker(token account.Token) string { return p.find(token.Maker).Email }

func (p peoplePage) find(id string) account.Person {
	if i := slices.IndexFunc(p.Rows, func(row personRow) bool { return row.ID == id }); i >= 0 {
		return p.Rows[i].Person
	}
	return account.Person{}
}

func (v *Visit) people() (page peoplePage, err error) {
	all := paging.Query{Limit: paging.MaxLimit}
	people, err := v.site.Accounts.People(v.Context(), v.Person, all)
	if err != nil {
		return page, err
	}
	for _, person := range people.Items {
		page.Rows = append(page.Rows, personRow{person, account.Allowed(v.Person.Account, person, people.Items)})
	}
	tokens, err := v.site.Accounts.Tokens(v.Context(), v.Person, all)
	page.Tokens = tokens.Items
	return page, err
}

func (s *Site) peoplePages() {
	s.AddNav("/people", "People", "people")
	page := s.page("people")
	showSecret := func(v *Visit, secret, purpose string) error {
		data, err := v.people()
		if err != nil {
			return err
		}
		data.Secret, data.SecretFor = secret, purpose
		return v.renderSecret(page, "People and tokens", data)
	}
	showLink := func(v *Visit, person account.Person, life string) error {
		return showSecret(v, JoinLink(s.PublicURL.String(), person.Invite), "Send this link to "+person.Email+". It works once, within "+life+".")
	}
	invite := func(v *Visit, invitation account.Invitation) error {
		invited, err := s.Accounts.Invite(v.Context(), v.Person, invitation)
		if err != nil {
			return err
		}
		return showLink(v, invited, "7 days")
	}
	handlePage(s, "GET /people", "people", "People and tokens", (*Visit).people)
	s.Handle("POST /people", func(v *Visit) error {
		return invite(v, account.Invitation{Email: v.Form("email"), Role: identity.Role(v.Form("role"))})
	})
	s.Handle("POST /people/{id}/reinvite", func(v *Visit) error {
		person, err := v.personInPath()
		if err != nil {
			return err
		}
		return invite(v, account.Invitation{Email: person.Email, Role: person.Role})
	})
	s.Handle("POST /people/{id}/reset", func(v *Visit) error {
		person, err := s.Accounts.IssueReset(v.Context(), v.Person, v.id())
		if err != nil {
			return err
		}
		return showLink(v, person, "an hour")
	})
	s.Handle("POST /people/tokens", func(v *Visit) error {
		order := account.NewToken{Name: v.Form("name")}
		for _, permission := range v.Request.PostForm["permission"] {
			order.Permissions = append(order.Permissions, identity.Permission(permission))
		}
		token, err := s.Accounts.CreateToken(v.Context(), v.Person, order)
		if err != nil {
			return err
		}
		return showSecret(v, token.Token, "Copy the token "+token.Name+" now.")
	})
	s.Handle("POST /people/tokens/{id}/revoke", func(v *Visit) error {
		return v.finish(s.Accounts.RevokeToken(v.Context(), v.Person, v.id()), "The token has ended.")
	})
	s.rolePages()
	s.accountPages()
}

func (v *Visit) personInPath() (account.Person, error) {
	data, err := v.people()
	person := data.find(v.id())
	if err == nil && person.ID == "" {
		err = fault.New(fault.NotFound, "that person has been removed already")
	}
	return person, err
}

// rolePages change what a person may do.
func (s *Site) rolePages() {
	s.Handle("POST /people/{id}/role", func(v *Visit) error {
		person, err := s.Accounts.Change(v.Context(), v.Person, v.id(), account.PersonChange{Role: identity.Role(v.Form("role"))})
		return v.finish(err, "The role of "+person.Email+" is "+string(person.Role)+".")
	})
	for verb, operator := range map[string]bool{"make-operator": true, "end-operator": false} {
		s.Handle("POST /people/{id}/"+verb, func(v *Visit) error {
			person, err := s.Accounts.Change(v.Context(), v.Person, v.id(), account.PersonChange{Operator: &operator})
			if operator {
				return v.finish(err, person.Email+" is an operator.")
			}
			return v.finish(err, person.Email+" is no longer an operator.")
		})
	}
	s.Handle("POST /people/{id}/remove", func(v *Visit) error {
		person, err := v.personInPath()
		if err == nil {
			err = s.Accounts.Remove(v.Context(), v.Person, person.ID)
		}
		return v.finish(err, person.Email+" is removed.")
	})
}

// accountPages are a person's own.
func (s *Site) accountPages() {
	handlePage(s, "GET /account", "account", "Your account", func(v *Visit) (peoplePage, error) {
		data, err := v.people()
		data.Tokens = slices.DeleteFunc(data.Tokens, func(token account.Token) bool { return token.Maker != v.Person.ID })
		return data, err
	})
	s.Handle("POST /account/password", func(v *Visit) error {
		change := account.PasswordChange{Current: v.Form("current_password"), New: v.Form("new_password")}
		if change.New != v.Form("repeated_password") {
			return fault.New(fault.Invalid, "the two new passwords differ, so nothing was changed: type them again")
		}
		return v.finish(s.Accounts.ChangePassword(v.Context(), v.Person, change), "Your password is changed, and your other sessions have ended.")
	})
}
