package account

import (
	"cmp"
	"context"
	"slices"

	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/record/store"
)

var errInvalidLink = fault.New(fault.Unauthenticated, "this link is unknown, used or withdrawn: "+
	"if you have set your password already, sign in; if not, ask for a new link")

// Invitee is whom an invitation or a reset link is for. It has no address if it is the set-up invitation.
type Invitee struct {
	identity.Account
	WorkspaceName string
	// Reset says that they have a password already, which the link replaces.
	Reset bool
}

// Acceptance accepts an invitation or a reset link.
type Acceptance struct {
	Invite   string `json:"invite"`
	Password string `json:"password"`
	Email    string `json:"email,omitempty" doc:"Only for the set-up invitation, which makes the first owner."`
}

// Invitee says whom a link is for, or why it no longer works.
func (s *Service) Invitee(ctx context.Context, invite string) (Invitee, error) {
	link, found, err := s.store.Invite(ctx, invite)
	if err != nil || !found {
		return Invitee{}, cmp.Or[error](err, errInvalidLink)
	}
	return inviteeOf(s.store.Read(ctx, link.Workspace), link)
}

func inviteeOf(r *store.Reader, link store.Credential) (invitee Invitee, err error) {
	current, err := r.Policy()
	if err != nil {
		return invitee, err
	}
	invitee.Workspace, invitee.WorkspaceName = r.Workspace, cmp.Or(current.Name, r.Workspace)
	if link.Owner != "" {
		person, err := r.Person(link.Owner)
		if err != nil {
			return Invitee{}, err
		}
		invitee.Account, invitee.Reset = person.Account, person.Joined
	}
	if !link.ExpiresAt.After(r.Now) {
		return Invitee{}, errExpired(r, link, invitee)
	}
	return invitee, nil
}

func errExpired(r *store.Reader, link store.Credential, invitee Invitee) error {
	if link.Owner == "" {
		return fault.New(fault.Unauthenticated, "this set-up link has expired: restart the server, which prints a new one")
	}
	what, whom := "invitation to", "whoever sent it, or an owner,"
	if invitee.Reset {
		what = "reset link for"
	}
	if issuer, err := r.Person(link.Issuer); err == nil {
		whom = issuer.Email
	} else if !fault.Is(err, fault.NotFound) {
		return err
	}
	return fault.New(fault.Unauthenticated, "this %s %s has expired: ask %s to send a new one", what, invitee.WorkspaceName, whom)
}

// Accept consumes a link, sets the person's password and signs them in.
func (s *Service) Accept(ctx context.Context, acceptance Acceptance) (session Session, err error) {
	invitee, err := s.Invitee(ctx, acceptance.Invite)
	if err != nil {
		return session, err
	}
	person, first := store.Login{PersonRecord: store.PersonRecord{Account: invitee.Account, Joined: true}, PasswordAt: s.store.Now()}, invitee.ID == ""
	if first {
		if person.Email, err = parseEmail(acceptance.Email); err != nil {
			return session, err
		}
	}
	if err := s.inSlot(ctx, func() (err error) {
		person.Password, err = s.hasher.hash(acceptance.Password)
		return err
	}); err != nil {
		return session, err
	}
	err = s.store.WriteForPerson(ctx, invitee.Workspace, func(tx *store.Tx) error {
		link, found, err := tx.Invite(acceptance.Invite)
		if err != nil || !found {
			return cmp.Or[error](err, errInvalidLink)
		}
		if invitee, err = inviteeOf(&tx.Reader, link); err != nil {
			return err
		}
		if first {
			err = addFirstOwner(tx, &person)
		} else {
			person.Account = invitee.Account
			err = join(tx, person, invitee.Reset)
		}
		if err != nil {
			return err
		}
		if session, err = startSession(tx, person.Account); err != nil || !invitee.Reset {
			return err
		}
		// Whoever knew the old password may have made a token, which the new one does not end.
		tokens, err := tokensOf(&tx.Reader)
		session.Reset, session.Tokens = true, slices.DeleteFunc(tokens, func(t Token) bool { return t.Maker != person.ID })
		return err
	})
	if err == nil && first {
		_, err = s.Bootstrap(ctx, "", "")
	}
	if accounts, _ := s.store.Logins(ctx, person.Email); err == nil && len(accounts) == 1 {
		s.throttle.clear(person.Email)
	}
	return session, err
}

// join saves a person with their new password, and ends their link and the sessions from an earlier password.
func join(tx *store.Tx, person store.Login, reset bool) error {
	for _, kind := range []identity.Kind{identity.Invite, identity.Session} {
		if err := tx.RevokeAll(person.ID, kind); err != nil {
			return err
		}
	}
	// Someone is in, so the people of a restored workspace cannot be confirmed anew.
	if err := tx.RevokeAll("", identity.Confirmation); err != nil {
		return err
	}
	event := "person.joined"
	if reset {
		event = "person.password_reset"
	}
	return tx.SaveLogin(identity.Person{Account: person.Account}.Actor(), event, person)
}
