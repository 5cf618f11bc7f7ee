package account

import (
	"context"
	"slices"
	"time"

	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/base/paging"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// Token is an API token.
type Token struct {
	ID          string                `json:"id"`
	Token       string                `json:"token,omitempty" doc:"Shown once, when it is made."`
	Name        string                `json:"name"`
	Permissions []identity.Permission `json:"permissions" nullable:"false"`
	Maker       string                `json:"created_by" doc:"The id of the person whose role bounds it."`
	CreatedAt   time.Time             `json:"created_at"`
}

// NewToken asks for a token.
type NewToken struct {
	Name        string                `json:"name"`
	Permissions []identity.Permission `json:"permissions" enum:"read,delegate,apply" nullable:"false"`
}

func describeToken(c store.Credential) Token {
	return Token{ID: c.ID, Name: c.Name, Permissions: c.Permissions, Maker: c.Owner, CreatedAt: c.CreatedAt}
}

// Tokens lists the workspace's tokens.
func (s *Service) Tokens(ctx context.Context, caller identity.Caller, page paging.Query) (paging.List[Token], error) {
	return listAll(ctx, s, caller, page, tokensOf)
}

func tokensOf(r *store.Reader) (tokens []Token, err error) {
	stored, err := r.Tokens()
	for _, credential := range stored {
		tokens = append(tokens, describeToken(credential))
	}
	return tokens, err
}

// CreateToken makes a token whose permissions lie within its maker's role.
func (s *Service) CreateToken(ctx context.Context, by identity.Person, spec NewToken) (token Token, err error) {
	if err := fault.CheckLine("name", spec.Name, 100); err != nil {
		return token, err
	}
	unknown := func(p identity.Permission) bool { return !slices.Contains(identity.Permissions(), p) }
	if len(spec.Permissions) == 0 || slices.ContainsFunc(spec.Permissions, unknown) {
		return token, fault.New(fault.Invalid, "permissions is one or more of %q", identity.Permissions())
	}
	for _, permission := range spec.Permissions {
		if err := by.May(permission); err != nil {
			return token, err
		}
	}
	err = s.store.WriteAs(ctx, by, identity.Auditor, func(tx *store.Tx) error {
		credential, secret, err := tx.Issue(by.Actor(), "token.created", store.Credential{
			Kind: identity.APIToken, Owner: by.ID, Name: spec.Name, Permissions: slices.Compact(slices.Sorted(slices.Values(spec.Permissions))),
		})
		if err != nil {
			return err
		}
		token = describeToken(credential)
		token.Token = secret
		return nil
	})
	return token, err
}

// RevokeToken ends a token. Its maker can, and so can any admin.
func (s *Service) RevokeToken(ctx context.Context, by identity.Person, id string) error {
	return s.store.WriteAs(ctx, by, identity.Auditor, func(tx *store.Tx) error {
		tokens, err := tx.Tokens()
		if err != nil {
			return err
		}
		i := slices.IndexFunc(tokens, func(c store.Credential) bool { return c.ID == id })
		if i < 0 {
			return fault.New(fault.NotFound, "this workspace has no token %q", id)
		}
		if tokens[i].Owner != by.ID {
			if err := by.Require(identity.Admin); err != nil {
				return err
			}
		}
		return tx.Revoke(by.Actor(), "token.revoked", id)
	})
}
