package account

import (
	"context"
	"slices"
	"time"

	"github.com/countersign-gate/countersign/internal/fault"
	"github.com/countersign-gate/countersign/internal/identity"
	"github.com/countersign-gate/countersign/internal/store"
)

const (
	setupLife    = 24 * time.Hour
	recoveryLife = time.Hour
)

var errDeadInvite = fault.New(fault.Unauthenticated, "this invitation is unknown, used or expired: ask for a new one")

// Acceptance takes up an invitation.
type Acceptance struct {
	Invite   string `json:"invite"`
	Password string `json:"password"`
	Email    string `json:"email,omitempty" doc:"Only for the set-up invitation, which makes the first owner."`
}

// Bootstrap gives an owner to each workspace that has nobody: the operator if there is one, or else the person named
// here. With neither, it returns a one-time invitation that makes the first owner.
func (s *Service) Bootstrap(ctx context.Context, email, password string) (invite string, err error) {
	empty, err := s.emptyWorkspaces(ctx)
	if err != nil || len(empty) == 0 {
		return "", err
	}
	first, found, err := s.store.Operator(ctx)
	switch {
	case err != nil:
		return "", err
	case found:
	case email == "" && password == "":
		err = s.store.Write(ctx, empty[0], func(tx *store.Tx) (err error) {
			invite, err = issueInvite(tx, identity.Operator, "", setupLife)
			return err
		})
		return invite, err
	default:
		if first.Email, err = parseEmail(email); err != nil {
			return "", err
		}
		if first.Password, err = s.hasher.hash(password); err != nil {
			return "", err
		}
	}
	for _, workspace := range empty {
		if err := s.store.Write(ctx, workspace, func(tx *store.Tx) error {
			// Another node may have been quicker.
			if people, err := tx.People(); err != nil || len(people) > 0 {
				return err
			}
			return addFirstOwner(tx, &first)
		}); err != nil {
			return "", err
		}
	}
	return "", nil
}

func (s *Service) emptyWorkspaces(ctx context.Context) (empty []string, err error) {
	workspaces, err := s.store.Workspaces(ctx)
	for _, workspace := range workspaces {
		if people, err := s.store.Read(ctx, workspace).People(); err != nil {
			return nil, err
		} else if len(people) == 0 {
			empty = append(empty, workspace)
		}
	}
	return empty, err
}

func addFirstOwner(tx *store.Tx, owner *store.PersonRecord) error {
	owner.Account = identity.Account{Workspace: tx.Workspace, ID: store.NewID(tx.Now), Email: owner.Email, Role: identity.Owner, Operator: true}
	if err := tx.RevokeAll("", identity.Invite); err != nil {
		return err
	}
	return tx.SavePerson(identity.Operator, "person.joined", *owner)
}

// Invitee returns the account that an invitation is for. It has no address if it is the set-up invitation.
func (s *Service) Invitee(ctx context.Context, invite string) (identity.Account, error) {
	credential, err := s.store.Credential(ctx, invite)
	if fault.Is(err, fault.Unauthenticated) || err == nil && credential.Kind != identity.Invite {
		return identity.Account{}, errDeadInvite
	} else if err != nil || credential.Owner == "" {
		return identity.Account{Workspace: credential.Workspace}, err
	}
	person, err := s.store.Read(ctx, credential.Workspace).Person(credential.Owner)
	return person.Account, err
}

// Accept uses an invitation up, sets the person's password and signs them in.
func (s *Service) Accept(ctx context.Context, acceptance Acceptance) (session Session, err error) {
	invitee, err := s.Invitee(ctx, acceptance.Invite)
	if err != nil {
		return session, err
	}
	person, first := store.PersonRecord{Account: invitee}, invitee.ID == ""
	if first {
		if person.Email, err = parseEmail(acceptance.Email); err != nil {
			return session, err
		}
	}
	if person.Password, err = s.hasher.hash(acceptance.Password); err != nil {
		return session, err
	}
	err = s.store.Write(ctx, invitee.Workspace, func(tx *store.Tx) error {
		if _, err := tx.Credential(acceptance.Invite); fault.Is(err, fault.Unauthenticated) {
			return errDeadInvite
		} else if err != nil {
			return err
		}
		join := joinAs
		if first {
			join = addFirstOwner
		}
		if err := join(tx, &person); err != nil {
			return err
		}
		session, err = startSession(tx, person.Account)
		return err
	})
	if err == nil && first {
		_, err = s.Bootstrap(ctx, "", "")
	}
	if accounts, _ := s.store.PeopleByEmail(ctx, person.Email); err == nil && len(accounts) == 1 {
		s.throttle.clear(person.Email)
	}
	return session, err
}

// joinAs sets a person's password, and ends whatever was opened with an earlier one.
func joinAs(tx *store.Tx, person *store.PersonRecord) error {
	current, err := tx.Person(person.ID)
	if err != nil {
		return err
	}
	person.Account = current.Account
	for _, kind := range []identity.Kind{identity.Invite, identity.Session} {
		if err := tx.RevokeAll(person.ID, kind); err != nil {
			return err
		}
	}
	return tx.SavePerson(identity.Person{Account: person.Account}.Actor(), "person.joined", *person)
}

// Recover returns an invitation with which a person who is locked out sets a new password. It is for whoever has the
// database, and so asks for no credential. space may be empty if they have only one workspace.
func (s *Service) Recover(ctx context.Context, email, space string) (invite string, err error) {
	if email, err = parseEmail(email); err != nil {
		return "", err
	}
	people, err := s.store.PeopleByEmail(ctx, email)
	if err != nil {
		return "", err
	}
	people = slices.DeleteFunc(people, func(p store.PersonRecord) bool { return space != "" && p.Workspace != space })
	if len(people) != 1 {
		return "", fault.New(fault.NotFound, "%s has %d accounts here: check the address, or name one workspace with --workspace", email, len(people))
	}
	err = s.store.Write(ctx, people[0].Workspace, func(tx *store.Tx) (err error) {
		if err := tx.SavePerson(identity.Operator, "person.recovery_started", people[0]); err != nil {
			return err
		}
		invite, err = issueInvite(tx, identity.Operator, people[0].ID, recoveryLife)
		return err
	})
	return invite, err
}
