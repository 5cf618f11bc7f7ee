package account

import (
	"cmp"
	"context"
	"time"

	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/record/store"
)

const (
	inviteTTL = 7 * 24 * time.Hour
	resetTTL  = time.Hour
)

// Invitation asks for a person to be added.
type Invitation struct {
	Email string        `json:"email"`
	Role  identity.Role `json:"role" enum:"auditor,member,admin,owner"`
}

// Invite adds a person and returns their invitation. Inviting again someone who has not accepted replaces it.
func (s *Service) Invite(ctx context.Context, by identity.Person, invitation Invitation) (invited Person, err error) {
	publicURL, err := s.store.PublicURL(ctx)
	if err != nil {
		return invited, err
	}
	err = s.store.WriteAs(ctx, by, identity.Admin, func(tx *store.Tx) error {
		email, err := parseEmail(invitation.Email)
		if err != nil {
			return err
		}
		person, err := tx.Person(email)
		if fault.Is(err, fault.NotFound) {
			person.Account = identity.Account{Workspace: tx.Workspace, ID: store.NewID(tx.Now), Email: email, Role: invitation.Role}
		} else if err != nil {
			return err
		}
		if err := (rules{by: by.Account, target: describePerson(person)}).invite(invitation.Role); err != nil {
			return err
		}
		person.Role = invitation.Role
		invited, err = issueLink(tx, &by, "person.invited", person, inviteTTL)
		return err
	})
	invited.PublicURL = publicURL
	return invited, err
}

// IssueReset returns, in [Person.Invite], the secret of a link with which a person sets a new password. It ends any
// earlier link, and nothing else until it is used.
func (s *Service) IssueReset(ctx context.Context, by identity.Person, id string) (reset Person, err error) {
	publicURL, err := s.store.PublicURL(ctx)
	if err != nil {
		return reset, err
	}
	err = s.manage(ctx, by, id, func(tx *store.Tx, person store.PersonRecord, may rules) (err error) {
		if err := may.reset(); err != nil {
			return err
		}
		reset, err = issueLink(tx, &by, "person.reset_issued", person, resetTTL)
		return err
	})
	reset.PublicURL = publicURL
	return reset, err
}

// issueLink saves a person under the given event, and replaces their link. by is nil for the server's command line.
func issueLink(tx *store.Tx, by *identity.Person, event string, person store.PersonRecord, ttl time.Duration) (issued Person, err error) {
	actor, link := identity.Operator, store.Credential{Kind: identity.Invite, Owner: person.ID, ExpiresAt: tx.Now.Add(ttl)}
	if by != nil {
		actor, link.Issuer = by.Actor(), by.ID
	}
	if err := tx.SavePerson(actor, event, person); err != nil {
		return issued, err
	}
	if err := tx.RevokeAll(person.ID, identity.Invite); err != nil {
		return issued, err
	}
	issued = describePerson(person)
	link, issued.Invite, err = tx.Issue(actor, "invite.issued", link)
	issued.InviteExpiresAt = link.ExpiresAt
	return issued, err
}

// endStaleLinks ends each invitation and reset link that its issuer, who may still hold it, could not issue now. Call it
// after any change to who is here or what they may do: the issuer may have been demoted, or the link's person promoted.
func endStaleLinks(tx *store.Tx, actor string) error {
	stored, err := tx.People()
	if err != nil {
		return err
	}
	people := map[string]Person{}
	for _, person := range stored {
		people[person.ID] = describePerson(person)
	}
	links, err := tx.Invites()
	for _, link := range links {
		issuer, here := people[link.Issuer]
		if link.Issuer != "" && (!here || (rules{by: issuer.Account, target: people[link.Owner]}).issueLink() != nil) {
			err = cmp.Or(err, tx.Revoke(actor, "invite.ended", link.ID))
		}
	}
	return err
}
