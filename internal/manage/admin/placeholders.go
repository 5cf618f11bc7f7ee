package admin

import (
	"context"

	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/config/workspace"
)

// isOperator is false for a token, whoever made it.
func isOperator(caller identity.Caller) bool {
	person, _ := caller.(identity.Person)
	return person.Operator
}

// fileFor returns a file as the caller may see it: anyone but an operator gets placeholders.
func fileFor(caller identity.Caller, file *workspace.File) (*workspace.File, error) {
	if isOperator(caller) {
		return file, nil
	}
	return file.Redacted()
}

// resolve loads a candidate, and fills in its placeholders from the version in force.
func (s *Service) resolve(ctx context.Context, caller identity.Caller, source []byte) (*workspace.File, error) {
	file, err := workspace.LoadSent(workspace.Source{Name: "workspace", Data: source})
	if err != nil || !file.HasPlaceholders() {
		return file, err
	}
	current, err := s.Store.Read(ctx, caller.Principal().Workspace).Policy()
	if err != nil {
		return nil, err
	}
	return file.Resolve(current.File)
}

// Candidate is a file that could be applied, as the caller may see it.
type Candidate struct {
	*workspace.File
	// NeedsOperator says that it changes the operator's part, perhaps only in a value that the caller may not see.
	NeedsOperator bool
	// Warnings point into the text as it was sent.
	Warnings []workspace.Problem
}

// Check loads a candidate for review. What is wrong with its text is [workspace.Problems].
func (s *Service) Check(ctx context.Context, caller identity.Caller, source []byte) (c Candidate, err error) {
	if err := caller.May(identity.Apply); err != nil {
		return c, err
	}
	current, err := s.Store.Read(ctx, caller.Principal().Workspace).Policy()
	if err != nil {
		return c, err
	}
	sent, err := workspace.LoadSent(workspace.Source{Name: "workspace", Data: source})
	if err != nil {
		return c, err
	}
	file, err := sent.Resolve(current.File)
	if err != nil {
		return c, err
	}
	c.Warnings, c.NeedsOperator = sent.Warnings, !current.SameOperatorPart(file)
	// What is unsafe in a hidden value is not told to someone who could not apply it anyway.
	checked := file
	if c.NeedsOperator && !isOperator(caller) {
		checked = sent
	}
	if err := checked.CheckSince(current.File); err != nil {
		return c, err
	}
	c.File, err = fileFor(caller, file)
	return c, err
}
