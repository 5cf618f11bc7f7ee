package account

import (
	"context"
	"time"

	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/base/paging"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// Person is someone in a workspace.
type Person struct {
	identity.Account
	Invited         bool      `json:"invited" doc:"True until they accept."`
	Invite          string    `json:"invite,omitempty" doc:"An invitation or a reset link's secret, to pass on to them. It is shown once, and works once."`
	InviteExpiresAt time.Time `json:"invite_expires_at,omitzero" doc:"When their invitation, or the reset link in this reply, expires or expired."`
	InviteExpired   bool      `json:"invite_expired" doc:"Their invitation has expired or been ended: invite them again."`
	PublicURL       string    `json:"public_url,omitempty" doc:"With invite, the server's --public-url if it has one. The link is that, then /join?invite= and the invite."`
}

func describePerson(p store.PersonRecord) Person {
	return Person{Account: p.Account, Invited: !p.Joined}
}

// People lists the workspace's people by address.
func (s *Service) People(ctx context.Context, caller identity.Caller, page paging.Query) (paging.List[Person], error) {
	return listAll(ctx, s, caller, page, peopleOf)
}

func peopleOf(r *store.Reader) (people []Person, err error) {
	invites, err := r.Invites()
	if err != nil {
		return nil, err
	}
	expiries := map[string]time.Time{}
	for _, invite := range invites {
		expiries[invite.Owner] = invite.ExpiresAt
	}
	stored, err := r.People()
	for _, record := range stored {
		person := describePerson(record)
		if person.Invited {
			person.InviteExpiresAt, person.InviteExpired = expiries[person.ID], !expiries[person.ID].After(r.Now)
		}
		people = append(people, person)
	}
	return people, err
}

func listAll[T any](ctx context.Context, s *Service, caller identity.Caller, page paging.Query, fetch func(*store.Reader) ([]T, error)) (list paging.List[T], err error) {
	view, err := s.store.ReadAs(ctx, caller)
	if err != nil {
		return list, err
	}
	all, err := fetch(view)
	if err != nil {
		return list, err
	}
	return paging.Of(all, page)
}

// PersonChange changes a person. What it leaves out stays as it is.
type PersonChange struct {
	Role     identity.Role
	Operator *bool
}

// Change sets a person's role and then whether they are an operator, both or neither. Below admin they stop being an operator,
// and the delegations that they could no longer make pause.
func (s *Service) Change(ctx context.Context, by identity.Person, id string, change PersonChange) (changed Person, err error) {
	if change == (PersonChange{}) {
		return changed, fault.New(fault.Invalid, "there is nothing to change: give a role among %q, or operator", identity.Roles())
	}
	err = s.manage(ctx, by, id, func(tx *store.Tx, person store.PersonRecord, may rules) error {
		if change.Role != "" {
			if err := may.setRole(change.Role); err != nil {
				return err
			}
			if err := saveRole(tx, by.Actor(), &person, change.Role); err != nil {
				return err
			}
		}
		if may.target = describePerson(person); change.Operator != nil {
			if err := may.setOperator(*change.Operator); err != nil {
				return err
			}
			if err := saveOperator(tx, by.Actor(), &person, *change.Operator); err != nil {
				return err
			}
		}
		changed = describePerson(person)
		return endStaleLinks(tx, by.Actor())
	})
	return changed, err
}

func saveRole(tx *store.Tx, actor string, person *store.PersonRecord, role identity.Role) error {
	demoted := !role.AtLeast(person.Role)
	person.Role, person.Operator = role, person.Operator && role.AtLeast(identity.Admin)
	if err := tx.SavePerson(actor, "person.role_changed", *person); err != nil || !demoted || role.AtLeast(identity.Admin) {
		return err
	}
	return tx.PauseDelegationsOf(person.ID)
}

func saveOperator(tx *store.Tx, actor string, person *store.PersonRecord, operator bool) error {
	if person.Operator == operator {
		return nil
	}
	person.Operator = operator
	return tx.SavePerson(actor, "person.operator_changed", *person)
}

// Remove removes a person. It ends their sessions, their tokens and the links for or from them, and pauses their
// delegations.
func (s *Service) Remove(ctx context.Context, by identity.Person, id string) error {
	return s.manage(ctx, by, id, func(tx *store.Tx, person store.PersonRecord, may rules) error {
		if err := may.remove(); err != nil {
			return err
		}
		if err := tx.RemovePerson(by.Actor(), person); err != nil {
			return err
		}
		return endStaleLinks(tx, by.Actor())
	})
}

// manage changes a person under the lock, with the rules as they are then.
func (s *Service) manage(ctx context.Context, by identity.Person, id string, step func(*store.Tx, store.PersonRecord, rules) error) error {
	return s.store.WriteAs(ctx, by, identity.Admin, func(tx *store.Tx) error {
		person, err := tx.Person(id)
		if err != nil {
			return err
		}
		everyone, err := peopleOf(&tx.Reader)
		if err != nil {
			return err
		}
		return step(tx, person, rules{by.Account, describePerson(person), everyone})
	})
}
