package account

import (
	"slices"

	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
)

// Controls is what one person may do to another, or to themselves.
type Controls struct {
	// Roles are those that the person can be given, with the one that they have. It is empty if there is no other.
	Roles                                                []identity.Role
	Remove, Reinvite, Reset, GrantOperator, DropOperator bool
}

// Allowed says which steps the service would take for by on target. everyone is all the people of their workspace.
func Allowed(by identity.Account, target Person, everyone []Person) Controls {
	r := rules{by, target, everyone}
	controls := Controls{
		Roles:  slices.DeleteFunc(identity.Roles(), func(role identity.Role) bool { return r.setRole(role) != nil }),
		Remove: r.remove() == nil, Reinvite: r.invite(target.Role) == nil, Reset: r.reset() == nil,
		GrantOperator: !target.Operator && r.setOperator(true) == nil, DropOperator: target.Operator && r.setOperator(false) == nil,
	}
	if len(controls.Roles) < 2 {
		controls.Roles = nil
	}
	return controls
}

// rules is the one place that decides who may do what to whom. Each method returns the refusal of one step, or nil.
type rules struct {
	by       identity.Account
	target   Person
	everyone []Person
}

// manage lets admins manage members and auditors, and owners everyone. role is the one that the target is to have.
func (r rules) manage(role identity.Role) error {
	if err := r.by.Require(identity.Admin); err != nil {
		return err
	}
	if !slices.Contains(identity.Roles(), role) {
		return fault.New(fault.Invalid, "a role is one of %q", identity.Roles())
	}
	if r.by.Role != identity.Owner && (role.AtLeast(identity.Admin) || r.target.Role.AtLeast(identity.Admin)) {
		return fault.New(fault.Forbidden, "only an owner manages owners and admins")
	}
	return nil
}

func (r rules) invite(role identity.Role) error {
	if !r.target.Invited {
		return fault.New(fault.Conflict, "%s is in this workspace already: change their role instead", r.target.Email)
	}
	return r.manage(role)
}

func (r rules) setRole(role identity.Role) error {
	if err := r.manage(role); err != nil {
		return err
	}
	if r.target.Invited {
		return fault.New(fault.Conflict, "%s has not accepted yet, and whoever invited them may still hold the invitation: "+
			"invite them again with the new role", r.target.Email)
	}
	return r.checkDemotion(role)
}

func (r rules) remove() error {
	if err := r.manage(r.target.Role); err != nil {
		return err
	}
	return r.checkDemotion(identity.Auditor)
}

// checkDemotion keeps an owner and an operator in the workspace when the target is left with no more than role.
func (r rules) checkDemotion(role identity.Role) error {
	if role != identity.Owner && r.isLast(func(a identity.Account) bool { return a.Role == identity.Owner }) {
		return fault.New(fault.Conflict, "%s is the last owner: make someone else an owner first", r.target.Email)
	}
	if role.AtLeast(identity.Admin) {
		return nil
	}
	return r.keepOperator()
}

func (r rules) keepOperator() error {
	if r.isLast(isOperator) {
		return fault.New(fault.Conflict, "%s is the last operator, and only an operator can change actions and connectors: "+
			"they must first make another owner or admin an operator. If they cannot, run `countersign recover --operator EMAIL` on the server", r.target.Email)
	}
	return nil
}

func (r rules) isLast(is func(identity.Account) bool) bool {
	return is(r.target.Account) && !slices.ContainsFunc(r.everyone, func(p Person) bool { return p.ID != r.target.ID && !p.Invited && is(p.Account) })
}

// isOperator reports whether the account can apply the operator's part of the file.
func isOperator(a identity.Account) bool { return a.Operator && a.Role.AtLeast(identity.Admin) }

// reset is strict because whoever issues a link can use it, and so become the target.
func (r rules) reset() error {
	switch {
	case r.by.Role != identity.Owner:
		return r.by.Require(identity.Owner)
	case r.target.Invited:
		return fault.New(fault.Conflict, "%s has not accepted yet, and so has no password: invite them again", r.target.Email)
	case r.target.ID == r.by.ID:
		return fault.New(fault.Conflict, "a reset link is for someone else: change your own password, or if you have forgotten it, "+
			"ask another owner or run `countersign recover` on the server")
	case r.target.Operator && !r.by.Operator:
		return fault.New(fault.Forbidden, "%s is an operator, so only an owner who is an operator too can reset their password: "+
			"ask one, or run `countersign recover` on the server", r.target.Email)
	}
	return nil
}

// issueLink refuses whichever link the target can be sent: an invitation, or else a reset link.
func (r rules) issueLink() error {
	if r.target.Invited {
		return r.invite(r.target.Role)
	}
	return r.reset()
}

func (r rules) setOperator(operator bool) error {
	switch {
	case !isOperator(r.by):
		return fault.New(fault.Forbidden, "only an operator changes who is an operator: ask one, or run `countersign recover --operator EMAIL` on the server")
	case operator:
		return checkCanBeOperator(r.target)
	case r.target.ID != r.by.ID && r.by.Role != identity.Owner:
		return fault.New(fault.Forbidden, "only %s themselves, or an operator who is an owner, can end their being an operator", r.target.Email)
	}
	return r.keepOperator()
}

func checkCanBeOperator(p Person) error {
	if p.Invited || !p.Role.AtLeast(identity.Admin) {
		return fault.New(fault.Conflict, "an operator is an owner or admin who has accepted their invitation, and %s is not: "+
			"see to that first, or choose someone else", p.Email)
	}
	return nil
}
