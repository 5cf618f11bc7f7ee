package decide

import (
	"slices"

	"github.com/countersign-gate/countersign/internal/store"
)

// Route makes the request for an action that has been held. It starts at the first step that has anyone in it.
func Route(r *store.Reader, a *store.Action) (*store.Request, error) {
	current, err := r.Policy()
	if err != nil {
		return nil, err
	}
	approvals := current.Approvals
	request := &store.Request{OpenedAt: r.Now, ExpiresAt: r.Now.Add(approvals.ExpireAfter)}
	request.Routing, err = Reroute(r, store.Routing{InsightAt: r.Now.Add(approvals.InsightAfter), EscalateAt: r.Now.Add(approvals.EscalateAfter)}, a)
	return request, err
}

// Reroute gives a routing the approvers and the quorum that a's verdict calls for. Its deadlines stay.
func Reroute(r *store.Reader, routing store.Routing, a *store.Action) (store.Routing, error) {
	current, err := r.Policy()
	if err != nil {
		return routing, err
	}
	var steps [][]string
	if steps, routing.Quorum = current.ApproversFor(a.Content.Verdict); slices.EqualFunc(steps, routing.Steps, slices.Equal) {
		return routing, nil
	}
	panel, err := r.Panel(a)
	routing.Steps = steps
	routing.Step, _ = panel.NextStep(steps, 0)
	return routing, err
}
