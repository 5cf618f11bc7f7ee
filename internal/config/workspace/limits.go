package workspace

import (
	"fmt"

	"github.com/countersign-gate/countersign/internal/base/worklimit"
)

// The limits on loading a file. Each section has a budget of its own, so that it fails only if it is changed itself.
const (
	baseLoadSteps, loadStepsPerByte = 40_000_000, 100
	lintSteps, campaignSteps        = 20_000_000, 10_000_000
)

// withinLimits runs a part of loading whose work can outgrow its text. If that meets a limit, it refuses the node and
// returns the limit. A stored file still loads, so the caller must go on in a way that fails closed.
func (l *loader) withinLimits(n *node, load func()) error {
	spent := l.budget.Exhausted()
	err := worklimit.Do(func() error { load(); return nil })
	switch {
	case err == nil, spent:
	case l.budget.Exhausted():
		l.refuse(n, fmt.Sprintf("%s is too much to load with its aliases and references expanded, since by here %v", l.section, err),
			"use fewer or smaller schemas, expressions and patterns, or name fewer actions in each rule")
	default:
		l.refuse(n, err.Error(), "make it smaller")
	}
	return err
}

// check is [loader.withinLimits] for a search for mistakes, which a file is safe without.
func (l *loader) check(n *node, find func() error) {
	_ = l.withinLimits(n, func() {
		if err := find(); err != nil && !l.Full() {
			l.FailWith(n, err)
		}
	})
}
