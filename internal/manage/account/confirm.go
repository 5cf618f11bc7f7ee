package account

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/record/store"
)

const confirmationTTL = 24 * time.Hour

var errInvalidConfirmation = fault.New(fault.Unauthenticated, "this link is unknown, expired or used: `countersign restore --link` on the server "+
	"prints a new one, and once the people are confirmed, `countersign recover EMAIL` lets one of them in")

// ConfirmationLink lets the operator say who belongs in a workspace that was restored.
type ConfirmationLink struct {
	Workspace string `json:"workspace"`
	Code      string `json:"code"`
}

// Roster is the people of a restored workspace.
type Roster struct {
	Workspace string   `json:"workspace"`
	People    []Person `json:"people" nullable:"false"`
}

// Confirmation names everyone who belongs in a restored workspace today.
type Confirmation struct {
	Code   string      `json:"code" doc:"From the link that the restore printed."`
	People []Confirmed `json:"people" nullable:"false" doc:"Whoever is left out is removed, and whoever is new is added."`
}

// Confirmed is one person of a [Confirmation].
type Confirmed struct {
	Email    string        `json:"email"`
	Role     identity.Role `json:"role,omitempty" enum:"auditor,member,admin,owner" doc:"By default the role in the backup."`
	Operator *bool         `json:"operator,omitempty" doc:"By default as in the backup."`
}

// ConfirmationLinks issues a link for each workspace whose people have yet to be confirmed. It is for whoever has the
// database. Earlier links go on working, since each node prints its own.
func (s *Service) ConfirmationLinks(ctx context.Context) (links []ConfirmationLink, err error) {
	statuses, err := s.store.Statuses(ctx)
	if err != nil {
		return nil, err
	}
	for _, w := range slices.DeleteFunc(statuses, func(w store.Status) bool { return !w.Unconfirmed }) {
		link := ConfirmationLink{Workspace: w.Workspace}
		if err := s.store.WriteForPerson(ctx, w.Workspace, func(tx *store.Tx) (err error) {
			_, link.Code, err = tx.Issue(identity.Operator, "invite.issued", store.Credential{Kind: identity.Confirmation, ExpiresAt: tx.Now.Add(confirmationTTL)})
			return err
		}); err != nil {
			return nil, err
		}
		links = append(links, link)
	}
	return links, nil
}

func (s *Service) confirmationLink(ctx context.Context, code string) (store.Credential, error) {
	link, err := s.store.Credential(ctx, code)
	if fault.Is(err, fault.Unauthenticated) || err == nil && link.Kind != identity.Confirmation {
		return link, errInvalidConfirmation
	}
	return link, err
}

// ToConfirm lists the people of the workspace that a link is for.
func (s *Service) ToConfirm(ctx context.Context, code string) (Roster, error) {
	link, err := s.confirmationLink(ctx, code)
	if err != nil {
		return Roster{}, err
	}
	people, err := peopleOf(s.store.Read(ctx, link.Workspace))
	return Roster{link.Workspace, people}, err
}

// Confirm removes whoever is not named, and returns the others, each with a link that sets a new password: the one in
// the backup may have been stolen and changed since. It can be done again until one of them has used their link.
func (s *Service) Confirm(ctx context.Context, confirmation Confirmation) (roster Roster, err error) {
	link, err := s.confirmationLink(ctx, confirmation.Code)
	if err != nil {
		return roster, err
	}
	err = s.store.WriteForPerson(ctx, link.Workspace, func(tx *store.Tx) error {
		roster = Roster{Workspace: tx.Workspace}
		if _, found, err := tx.ConfirmationLink(confirmation.Code); err != nil || !found {
			return cmp.Or[error](err, errInvalidConfirmation)
		}
		stored, err := tx.People()
		if err != nil {
			return err
		}
		kept, err := confirmedAmong(tx, stored, confirmation.People)
		if err != nil {
			return err
		}
		if err := tx.ConfirmPeople(link); err != nil {
			return err
		}
		for _, person := range kept {
			issued, err := issueLink(tx, nil, "person.confirmed", person, inviteTTL)
			if err != nil {
				return err
			}
			roster.People = append(roster.People, issued)
		}
		return dropUnconfirmed(tx, stored, kept)
	})
	return roster, err
}

func dropUnconfirmed(tx *store.Tx, stored, kept []store.PersonRecord) (err error) {
	for _, was := range stored {
		if i := indexOf(kept, was.Email); i < 0 {
			err = tx.RemovePerson(identity.Operator, was)
		} else if was.Role.AtLeast(identity.Member) && !kept[i].Role.AtLeast(identity.Member) {
			err = tx.PauseDelegationsOf(was.ID)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func indexOf(people []store.PersonRecord, email string) int {
	return slices.IndexFunc(people, func(p store.PersonRecord) bool { return p.Email == email })
}

// confirmedAmong returns the named people as they are to be stored.
func confirmedAmong(tx *store.Tx, stored []store.PersonRecord, named []Confirmed) (kept []store.PersonRecord, err error) {
	for _, c := range named {
		email, err := parseEmail(c.Email)
		if err != nil {
			return nil, err
		}
		person := store.PersonRecord{Account: identity.Account{Workspace: tx.Workspace, ID: store.NewID(tx.Now), Email: email}}
		if i := indexOf(stored, email); i >= 0 {
			person = stored[i]
		}
		person.Role = cmp.Or(c.Role, person.Role)
		if person.Operator = person.Operator && person.Role.AtLeast(identity.Admin); c.Operator != nil {
			person.Operator = *c.Operator
		}
		switch {
		case indexOf(kept, email) >= 0:
			return nil, fault.New(fault.Invalid, "%s is named twice", email)
		case !slices.Contains(identity.Roles(), person.Role):
			return nil, fault.New(fault.Invalid, "%s is not in the backup: check the address, or to add them, give a role among %q", email, identity.Roles())
		case person.Operator && !person.Role.AtLeast(identity.Admin):
			return nil, fault.New(fault.Invalid, "an operator is an owner or admin, and %s is not", email)
		}
		// An invitation can be sent again by people who may not reset a password.
		person.Joined = true
		kept = append(kept, person)
	}
	if !slices.ContainsFunc(kept, func(p store.PersonRecord) bool { return p.Role == identity.Owner }) {
		return nil, fault.New(fault.Invalid, "nobody was confirmed: name at least one owner")
	}
	if !slices.ContainsFunc(kept, func(p store.PersonRecord) bool { return p.Operator }) {
		return nil, fault.New(fault.Invalid, "nobody was confirmed: make at least one owner or admin an operator")
	}
	return kept, nil
}

// explainWrongPassword says so if a restore has ended every password. It says the same for every address.
func (s *Service) explainWrongPassword(ctx context.Context, workspace string) error {
	statuses, _ := s.store.Statuses(ctx)
	statuses = slices.DeleteFunc(statuses, func(w store.Status) bool { return workspace != "" && w.Workspace != workspace })
	if len(statuses) > 0 && !slices.ContainsFunc(statuses, func(w store.Status) bool { return !w.Unconfirmed }) {
		return store.ErrUnconfirmed
	}
	return errWrongPassword
}
