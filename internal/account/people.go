package account

import (
	"context"
	"slices"
	"time"

	"github.com/countersign-gate/countersign/internal/fault"
	"github.com/countersign-gate/countersign/internal/identity"
	"github.com/countersign-gate/countersign/internal/paging"
	"github.com/countersign-gate/countersign/internal/store"
)

const inviteLife = 7 * 24 * time.Hour

// Person is someone in a workspace.
type Person struct {
	identity.Account
	Invited bool   `json:"invited" doc:"True until they accept."`
	Invite  string `json:"invite,omitempty" doc:"Pass this on to them. It is shown once, and works once within 7 days."`
}

// Invitation asks for a person to be added.
type Invitation struct {
	Email string        `json:"email"`
	Role  identity.Role `json:"role" enum:"auditor,member,admin,owner"`
}

func describePerson(p store.PersonRecord) (Person, error) {
	return Person{Account: p.Account, Invited: p.Password == ""}, nil
}

// People lists the workspace's people by address.
func (s *Service) People(ctx context.Context, caller identity.Caller, page paging.Query) (paging.List[Person], error) {
	return listAll(ctx, s, caller, page, (*store.Reader).People, describePerson)
}

func listAll[Stored, Shown any](ctx context.Context, s *Service, caller identity.Caller, page paging.Query,
	fetch func(*store.Reader) ([]Stored, error), describe func(Stored) (Shown, error),
) (list paging.List[Shown], err error) {
	view, err := s.store.ReadAs(ctx, caller)
	if err != nil {
		return list, err
	}
	all, err := fetch(view)
	if err != nil {
		return list, err
	}
	stored, err := paging.Of(all, page)
	if err != nil {
		return list, err
	}
	return paging.Map(stored, describe)
}

// mayManage lets admins manage members and auditors, and owners everyone.
func mayManage(by identity.Person, roles ...identity.Role) error {
	for _, role := range roles {
		if !slices.Contains(identity.Roles(), role) {
			return fault.New(fault.Invalid, "a role is one of %q", identity.Roles())
		}
		if role.AtLeast(identity.Admin) && by.Role != identity.Owner {
			return fault.New(fault.Forbidden, "only an owner manages owners and admins")
		}
	}
	return nil
}

// Invite adds a person and returns their invitation. Inviting again someone who has not accepted replaces it.
func (s *Service) Invite(ctx context.Context, by identity.Person, invitation Invitation) (invited Person, err error) {
	err = s.store.WriteAs(ctx, by, identity.Admin, func(tx *store.Tx) error {
		email, err := parseEmail(invitation.Email)
		if err != nil {
			return err
		}
		person, err := tx.Person(email)
		switch {
		case fault.Is(err, fault.NotFound):
			person.Account = identity.Account{Workspace: tx.Workspace, ID: store.NewID(tx.Now), Email: email, Role: invitation.Role}
		case err != nil:
			return err
		case person.Password != "":
			return fault.New(fault.Conflict, "%s is in this workspace already: change their role instead", email)
		}
		if err := mayManage(by, person.Role, invitation.Role); err != nil {
			return err
		}
		person.Role = invitation.Role
		if err := tx.SavePerson(by.Actor(), "person.invited", person); err != nil {
			return err
		}
		invited = Person{Account: person.Account, Invited: true}
		invited.Invite, err = issueInvite(tx, by.Actor(), person.ID, inviteLife)
		return err
	})
	return invited, err
}

func issueInvite(tx *store.Tx, actor, personID string, life time.Duration) (string, error) {
	// Each node prints a set-up invitation of its own, and must not end the others'.
	if personID != "" {
		if err := tx.RevokeAll(personID, identity.Invite); err != nil {
			return "", err
		}
	}
	_, secret, err := tx.Issue(actor, "invite.issued", store.Credential{Kind: identity.Invite, Owner: personID, ExpiresAt: tx.Now.Add(life)})
	return secret, err
}

// SetRole changes a person's role.
func (s *Service) SetRole(ctx context.Context, by identity.Person, id string, role identity.Role) (changed Person, err error) {
	err = s.manage(ctx, by, id, role, func(tx *store.Tx, person store.PersonRecord) error {
		if person.Password == "" {
			return fault.New(fault.Conflict, "%s has not accepted yet, and whoever invited them may still hold the invitation: "+
				"invite them again with the new role", person.Email)
		}
		person.Role = role
		changed = Person{Account: person.Account}
		return tx.SavePerson(by.Actor(), "person.role_changed", person)
	})
	return changed, err
}

// Remove removes a person, with their sessions, tokens and invitation.
func (s *Service) Remove(ctx context.Context, by identity.Person, id string) error {
	return s.manage(ctx, by, id, identity.Auditor, func(tx *store.Tx, person store.PersonRecord) error { return tx.RemovePerson(by, person) })
}

// manage takes a step that leaves a person with the given role or none, unless that would leave no owner.
func (s *Service) manage(ctx context.Context, by identity.Person, id string, role identity.Role, step func(*store.Tx, store.PersonRecord) error) error {
	return s.store.WriteAs(ctx, by, identity.Admin, func(tx *store.Tx) error {
		person, err := tx.Person(id)
		if err != nil {
			return err
		}
		if err := mayManage(by, person.Role, role); err != nil {
			return err
		}
		people, err := tx.People()
		if err != nil {
			return err
		}
		otherOwner := func(p store.PersonRecord) bool {
			return p.ID != person.ID && p.Role == identity.Owner && p.Password != ""
		}
		if role != identity.Owner && !slices.ContainsFunc(people, otherOwner) {
			return fault.New(fault.Conflict, "%s is the last owner: make someone else an owner first", person.Email)
		}
		return step(tx, person)
	})
}
