package account

import (
	"context"
	"time"

	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/record/store"
)

const setupTTL = 24 * time.Hour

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
		err = s.store.WriteForPerson(ctx, empty[0], func(tx *store.Tx) (err error) {
			// Each node prints a set-up invitation of its own, and must not end the others'.
			_, invite, err = tx.Issue(identity.Operator, "invite.issued", store.Credential{Kind: identity.Invite, ExpiresAt: tx.Now.Add(setupTTL)})
			return err
		})
		return invite, err
	default:
		first.Joined = true
		if first.Email, err = parseEmail(email); err != nil {
			return "", err
		}
		if first.Password, err = s.hasher.hash(password); err != nil {
			return "", err
		}
	}
	for _, workspace := range empty {
		if err := s.store.WriteForPerson(ctx, workspace, func(tx *store.Tx) error {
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

func addFirstOwner(tx *store.Tx, owner *store.Login) error {
	owner.Account = identity.Account{Workspace: tx.Workspace, ID: store.NewID(tx.Now), Email: owner.Email, Role: identity.Owner, Operator: true}
	if err := tx.RevokeAll("", identity.Invite); err != nil {
		return err
	}
	return tx.SaveLogin(identity.Operator, "person.joined", *owner)
}
