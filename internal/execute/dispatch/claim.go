package dispatch

import (
	"sync"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/evaluate/policy"
	"github.com/countersign-gate/countersign/internal/execute/internal/connector"
	"github.com/countersign-gate/countersign/internal/record/store"
)

// leaseGrace is the time that a lease leaves, after the connector's timeout, for recording the answer.
const leaseGrace = 2 * time.Second

// try is a committed claim: the right to make one request.
type try struct {
	lane      store.Queue
	agent     string
	connector *workspace.Connector
	addresses addressCheck
	call      connector.Call
	attempt   int
	placement
	// mark must succeed before a call that changes something.
	mark func() error
	// deadline runs from before the commit on the monotonic clock, so a node that stalls cannot call after its lease.
	deadline time.Time
}

// claimActions commits an attempt for each due action that there is room for. more says that others may be waiting.
func (d *Dispatcher) claimActions(id store.Queue, l *lane, room roomFunc) (jobs []job, more bool, err error) {
	here, err := d.identify(id)
	if err != nil {
		return nil, false, err
	}
	var (
		sessions placer
		claimed  store.Point
		// at is the action that the claim is dealing with.
		at string
	)
	// The claim is marked outside the database before its first call, so that going back in time cannot repeat it.
	mark := sync.OnceValue(func() error { return d.store.Mark(d.recording, id.Workspace, claimed, true) })
	err = d.store.WriteWanting(d.recording, id.Workspace, store.Want{For: id.Name}, func(tx *store.Tx) error {
		started := time.Now()
		current, err := tx.Policy()
		// If the file has changed since the identity was worked out, the claim starts again.
		if jobs, more, at = nil, true, ""; err != nil || !current.Same(here.policy) {
			return err
		}
		agents, err := tx.QueuedAgents(id.Name)
		if err != nil {
			return err
		}
		d.sortByUse(l, agents)
		sizes := map[string]int{}
		due, others, err := tx.DueActions(id.Name, agents, room(current), func(action string, bytes int) bool {
			sizes[action] = bytes
			return d.takeBytes(id, l, bytes)
		})
		if more = others; err != nil {
			return err
		}
		sessions = placer{tx: tx, upstream: d.connectors.upstream(id)}
		for i, a := range due {
			if at = a.ID; i > 0 && tx.HasWrittenEnough() {
				more = true
				break
			}
			allowed, err := tx.IdentityOf(a)
			if err != nil {
				return err
			}
			if stop, err := obstacle(&tx.Reader, current, a, here.obstacle(allowed)); err != nil {
				return err
			} else if stop != nil {
				if err := tx.Stop(a, *stop); err != nil {
					return err
				}
				continue
			}
			standing, err := standingOf(tx, a)
			if err != nil {
				return err
			} else if standing == store.ToolChanged {
				if err := holdChangedTool(tx, a); err != nil {
					return err
				}
				continue
			}
			spec := current.Connectors[a.Connector]
			placed, err := sessions.place(spec, a)
			if err != nil {
				return err
			} else if placed.diverted {
				continue
			}
			if err := tx.Claim(a, spec.Timeout+leaseGrace); err != nil {
				return err
			}
			use := d.useOf(l, a.Agent)
			t := try{lane: id, agent: a.Agent, connector: spec, attempt: a.Attempts, placement: placed, deadline: started.Add(spec.Timeout), call: connector.Call{
				TraceID: a.ID, Operation: current.Action(a.Name).Operation, Parameters: a.Content.Parameters, To: a.Content.Facts.To,
				Send:      current.Action(a.Name).Send,
				Uncertain: a.Uncertain, ReadOnly: a.Content.Facts.OnlyReads(), Check: hintCheck(tx, a, standing),
				Session: connector.Session{ID: placed.session.ID, Resume: placed.session.LastCall != "", Lookup: a.IsLookup()},
				Memory:  use.replies.Hold(),
			}}
			t.addresses = here.only(allowed)
			if !t.call.ReadOnly {
				t.mark = mark
			}
			jobs = append(jobs, job{a.ID, func() { d.run(t) }, sizes[a.ID], use})
		}
		claimed, at = tx.PointAfter(), ""
		return nil
	})
	if err != nil {
		return nil, d.stopIfAtFault(id, l, at), err
	}
	l.failures = 0
	d.connectors.closeSessions(id, sessions.ended)
	return jobs, more, nil
}

// stopIfAtFault ends a queued action on which claims keep failing while the database works, so that its lane goes on.
func (d *Dispatcher) stopIfAtFault(id store.Queue, l *lane, failing string) (stopped bool) {
	if failing != l.failing {
		l.failing, l.failures = failing, 0
	}
	if l.failures++; failing == "" || !d.store.CanWrite(d.recording, id.Workspace) {
		l.failures = 0
	}
	return l.failures >= patience && d.store.Write(d.recording, id.Workspace, func(tx *store.Tx) error {
		a, err := tx.Action(failing)
		if err != nil || a.State != action.Queued {
			return err
		}
		return tx.Stop(a, store.UnreadableFailure)
	}) == nil
}

// obstacle says what, if anything, has come between an action's release and its next try. otherIdentity is nil unless
// its connector has changed.
func obstacle(r *store.Reader, current store.Policy, a *store.Action, otherIdentity *action.Failure) (*action.Failure, error) {
	delegation, err := r.DelegationOf(a)
	if err != nil {
		return nil, err
	}
	killSwitch, on, err := r.Campaign(action.KillSwitch)
	if err != nil {
		return nil, err
	}
	agent, spec := current.Agents[a.Agent], current.Action(a.Name)
	switch {
	case a.Unreadable:
		return new(store.UnreadableFailure), nil
	case delegation.State == store.Revoked || agent == nil:
		return &action.Failure{Code: "delegation.revoked", Message: "Its delegation was revoked."}, nil
	case on && agent.NamedBy(killSwitch.Agents):
		return &action.Failure{Code: policy.KillSwitch, Message: "The kill switch was on."}, nil
	case delegation.RestsOnRemovedDelegator(a):
		return &action.Failure{Code: "delegator.removed", Message: "Its delegator was removed, or may no longer delegate this agent."}, nil
	case spec == nil || spec.Connector != a.Connector || !current.HasTarget(a.Name, a.Content.Target):
		return &action.Failure{Code: "catalog.changed", Message: "The workspace file no longer sends this action where it was allowed to go."}, nil
	case otherIdentity != nil:
		return otherIdentity, nil
	case !a.AcceptDuplicate && a.CouldRepeat(current, r.Now):
		return &action.Failure{Code: action.CodeUnknown, Message: "An earlier try may have worked, and the service no longer remembers its key."}, nil
	}
	return nil, nil
}
