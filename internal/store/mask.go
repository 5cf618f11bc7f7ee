package store

import (
	"slices"

	"github.com/countersign-gate/countersign/internal/action"
	"github.com/countersign-gate/countersign/internal/workspace"
)

// Mask returns the mask for the parameters that were sensitive when the action was judged, or that are in file.
func (a *Action) Mask(file *workspace.File) action.Mask {
	names := a.Content.Sensitive
	if file != nil && file.Actions[a.Name] != nil {
		names = slices.Concat(names, file.Actions[a.Name].Sensitive)
	}
	return action.NewMask(names, a.Content.Parameters, a.Content.Original, a.Content.Inherited)
}

// Masked returns a copy of the action for showing, with its sensitive values hidden. file may be nil.
func (a *Action) Masked(file *workspace.File) *Action {
	mask := a.Mask(file)
	if mask.Empty() {
		return a
	}
	shown := *a
	shown.Content, shown.Outcome = a.Content.Masked(mask), a.Outcome.Masked(mask)
	return &shown
}

// Masked returns the content with what mask covers hidden.
func (c Content) Masked(mask action.Mask) Content {
	texts := func(list []string) []string {
		list = slices.Clone(list)
		for i := range list {
			list[i] = mask.Text(list[i])
		}
		return list
	}
	records := func(list []action.Record) []action.Record {
		list = slices.Clone(list)
		for i := range list {
			list[i].ID = mask.Text(list[i].ID)
		}
		return list
	}
	verdict := func(v action.Verdict) action.Verdict {
		v.Matched = slices.Clone(v.Matched)
		for i := range v.Matched {
			v.Matched[i].Detail = mask.Text(v.Matched[i].Detail)
		}
		return v
	}
	c.Parameters, c.Proposed, c.Original = mask.Parameters(c.Parameters), mask.Parameters(c.Proposed), mask.Parameters(c.Original)
	c.Lookup, c.Record, c.LookedUp = mask.JSON(mask.Parameters(c.Lookup)), mask.JSON(mask.Parameters(c.Record)), mask.Text(c.LookedUp)
	c.Context, c.Key, c.Verdict = mask.JSON(c.Context), mask.Text(c.Key), verdict(c.Verdict)
	c.Facts.Summary, c.Facts.To, c.Facts.Outside = mask.Text(c.Facts.Summary), texts(c.Facts.To), texts(c.Facts.Outside)
	c.Facts.Changes, c.State.Created, c.State.Contacted = records(c.Facts.Changes), records(c.State.Created), texts(c.State.Contacted)
	// With the nonce, a short value could be guessed from the digest.
	c.Nonce, c.Inherited = "", nil
	if c.First != nil {
		c.First = new(verdict(*c.First))
	}
	return c
}

// Masked returns the outcome with what mask covers hidden.
func (o Outcome) Masked(mask action.Mask) Outcome {
	o.Result, o.Note = mask.JSON(o.Result), mask.Text(o.Note)
	if o.Error != nil {
		o.Error = &action.Failure{Code: o.Error.Code, Message: mask.Text(o.Error.Message)}
	}
	return o
}
