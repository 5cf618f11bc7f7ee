package account

import (
	"context"
	"slices"

	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// Recover returns a reset link's secret for a person who is locked out. It is for whoever has the database, and so asks
// for no credential. space may be empty if they have only one workspace.
func (s *Service) Recover(ctx context.Context, email, space string) (invite string, err error) {
	err = s.writeUnchecked(ctx, email, space, func(tx *store.Tx, person store.PersonRecord) error {
		issued, err := issueLink(tx, nil, "person.recovery_started", person, resetTTL)
		invite = issued.Invite
		return err
	})
	return invite, err
}

// RecoverOperator makes an owner or admin an operator. As [Service.Recover], it is for whoever has the database.
func (s *Service) RecoverOperator(ctx context.Context, email, space string) (operator Person, err error) {
	err = s.writeUnchecked(ctx, email, space, func(tx *store.Tx, person store.PersonRecord) error {
		if err := checkCanBeOperator(describePerson(person)); err != nil {
			return err
		}
		if err := saveOperator(tx, identity.Operator, &person, true); err != nil {
			return err
		}
		operator = describePerson(person)
		return endStaleLinks(tx, identity.Operator)
	})
	return operator, err
}

// writeUnchecked changes the one account that an address has, with no caller to check.
func (s *Service) writeUnchecked(ctx context.Context, email, space string, step func(*store.Tx, store.PersonRecord) error) error {
	email, err := parseEmail(email)
	if err != nil {
		return err
	}
	people, err := s.store.Logins(ctx, email)
	if err != nil {
		return err
	}
	people = slices.DeleteFunc(people, func(p store.Login) bool { return space != "" && p.Workspace != space })
	if len(people) == 0 {
		return fault.New(fault.NotFound, "%s has no account here: check the address, and --workspace if you gave one", email)
	} else if len(people) > 1 {
		return fault.New(fault.NotFound, "%s has %d accounts here: name one workspace with --workspace", email, len(people))
	}
	return s.store.WriteForPerson(ctx, people[0].Workspace, func(tx *store.Tx) error {
		person, err := tx.Person(people[0].ID)
		if err != nil {
			return err
		}
		return step(tx, person)
	})
}
