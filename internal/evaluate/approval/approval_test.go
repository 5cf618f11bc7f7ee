package approval_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/evaluate/approval"
)

var candidates = Candidates{People: []Person{
	{Email: "ann", Role: "member"}, {Email: "bo", Role: "member"}, {Email: "cy", Role: "member"},
	{Email: "dee", Role: "member", Delegator: true}, {Email: "olga", Role: "owner", Admin: true},
}}

// steps reads "ann bo/cy" as two steps.
func steps(text string) (list [][]string) {
	for step := range strings.SplitSeq(text, "/") {
		list = append(list, strings.Fields(step))
	}
	return list
}

// rules reads "delegator" as no rule, and "ann & bo cy" as two. The quorum is the first one's.
func rules(version int, approvers string, quorum int) Rules {
	r := Rules{Version: version, Steps: steps("delegator"), Quorum: quorum}
	for i, text := range strings.Split(approvers, " & ") {
		if approvers != "delegator" {
			r.Named = append(r.Named, action.RuleApprovers{Rule: fmt.Sprint("rule.", i), Steps: steps(text), Quorum: quorum})
		}
		quorum = 1
	}
	return r
}

// request was routed under version 1 of the file.
func request(approvers string, quorum int, approvedBy ...string) Request {
	r := Request{Digest: "shown", Target: "shop", Routing: candidates.Route(action.Routing{}, rules(1, approvers, quorum))}
	for _, by := range approvedBy {
		r.Answers = append(r.Answers, action.Answer{Answer: action.Approve, By: by})
	}
	return r
}

func under(version int, approvers string, quorum int, changes ...func(*Evaluation)) Evaluation {
	e := Evaluation{Digest: "shown", Target: "shop", Candidates: candidates,
		Rules: rules(version, approvers, quorum)}
	for _, change := range changes {
		change(&e)
	}
	return e
}

func denied(e *Evaluation)    { e.Denied = true }
func permitted(e *Evaluation) { e.Permitted = true }
func changed(e *Evaluation)   { e.Digest = "changed" }
func moved(e *Evaluation)     { e.Digest, e.Target = "moved", "elsewhere" }
func edited(e *Evaluation)    { e.Digest = "edited" }
func invalid(e *Evaluation)   { e.Digest, e.Denied, e.Rules.Partial = "invalid", true, true }

func describe(d Decision) string {
	words := []string{
		[]string{"refuse", "reroute", "renew", "wait", "release"}[d.Outcome],
		[]string{"", "denied", "not-an-approver", "approved-already", "edit-changed"}[d.Reason],
	}
	if d.Outcome != Refuse {
		if d.Routing.Named == nil {
			words = append(words, fmt.Sprint(d.Routing.Quorum, " of ", d.Routing.Steps))
		}
		for _, named := range d.Routing.Named {
			words = append(words, fmt.Sprint(named.Quorum, " of ", named.Steps))
		}
		for _, approval := range d.Approvals {
			words = append(words, "+"+approval.By)
		}
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

func TestDecide(t *testing.T) {
	neverHeld, escalated := Request{Digest: "shown", Target: "shop", NeverHeld: true}, request("ann/cy", 1, "cy")
	escalated.Routing.Named[0].Step = 1
	ann, bo, retry := Reply{By: "ann"}, Reply{By: "bo"}, Reply{By: "olga", Retry: true}
	pair := under(1, "ann bo", 2)
	for _, c := range []struct {
		name     string
		request  Request
		unedited Evaluation
		edit     *Evaluation
		reply    Reply
		want     string
	}{
		{"first of two", request("ann bo", 2), pair, nil, ann, "wait 2 of [[ann bo]]"},
		{"second of two", request("ann bo", 2, "ann"), pair, nil, bo, "release 2 of [[ann bo]] +ann"},
		{"the same person twice", request("ann bo", 2, "ann"), pair, nil, ann, "refuse approved-already"},
		{"again once the quorum is lowered", request("ann bo", 2, "ann"), under(2, "ann bo", 1), nil, ann, "release 1 of [[ann bo]]"},
		{"a stranger", request("ann bo", 2), pair, nil, Reply{By: "cy"}, "refuse not-an-approver"},
		{"an owner who is not named", request("ann", 1), under(1, "ann", 1), nil, Reply{By: "olga"}, "refuse not-an-approver"},
		{"an owner where admins are", request("role:admin", 1), under(1, "role:admin", 1), nil, Reply{By: "olga"}, "release 1 of [[role:admin]]"},
		{"an owner where nobody is", request("delegator", 1), under(1, "delegator", 1), nil, Reply{By: "olga"}, "release 1 of [[delegator]]"},
		{"one of two rules", request("ann & cy", 1), under(1, "ann & cy", 1), nil, ann, "wait 1 of [[ann]] 1 of [[cy]]"},
		{"two for one of them", request("ann bo & cy", 1, "ann"), under(1, "ann bo & cy", 1), nil, bo, "wait 1 of [[ann bo]] 1 of [[cy]] +ann"},
		{"one for both", request("ann bo & bo cy", 1), under(1, "ann bo & bo cy", 1), nil, bo, "release 1 of [[ann bo]] 1 of [[bo cy]]"},
		{"waiting out one of two", request("ann & cy", 1), under(1, "ann", 1), nil, ann, "wait 1 of [[ann]] 1 of [[cy]]"},
		{"a later step", request("ann/cy", 1), under(1, "ann/cy", 1), nil, Reply{By: "cy"}, "refuse not-an-approver"},
		{"a dropped approver", request("ann bo", 1), under(2, "cy", 1), nil, ann, "reroute not-an-approver 1 of [[cy]]"},
		{"a new approver", request("cy", 1), under(2, "ann", 1), nil, ann, "release 1 of [[ann]]"},
		{"a dropped approver's approval", request("ann bo", 2, "ann"), under(2, "bo cy", 2), nil, bo, "wait 2 of [[bo cy]]"},
		{"waiting out a rule", request("ann bo", 2), under(1, "delegator", 1), nil, ann, "wait 2 of [[ann bo]]"},
		{"a rule that was removed", request("ann bo", 2), under(2, "delegator", 1), nil, Reply{By: "dee"}, "release 1 of [[delegator]]"},
		{"a deny", request("ann", 1), under(1, "ann", 1, denied, changed), nil, ann, "refuse denied"},
		{"a changed record", request("ann bo", 2, "ann"), under(1, "delegator", 1, changed), nil, bo, "renew 1 of [[delegator]]"},

		{"an edit", request("ann bo", 2, "ann"), pair, new(under(1, "ann bo", 2, edited)), bo, "wait 2 of [[ann bo]]"},
		{"an edit to the same", request("ann bo", 2, "ann"), pair, &pair, bo, "release 2 of [[ann bo]] +ann"},
		{"an edit out of a rule", request("ann bo", 2), pair, new(under(1, "delegator", 1, edited)), Reply{By: "olga"}, "refuse not-an-approver"},
		{"an approver's edit out of it", request("olga bo", 2), under(1, "olga bo", 2), new(under(1, "delegator", 1, edited)), Reply{By: "olga"}, "release 1 of [[delegator]]"},
		{"an edit for others to decide", request("ann", 1), under(1, "ann", 1), new(under(1, "cy", 1, edited)), ann, "refuse not-an-approver"},
		{"a stranger's edit", request("cy", 1), under(1, "cy", 1), new(under(1, "ann", 1, edited)), ann, "refuse not-an-approver"},
		{"a denied edit", request("ann bo", 2), pair, new(under(1, "ann", 1, edited, denied)), ann, "refuse denied"},
		{"an edit that lifts a deny", request("ann", 1), under(1, "ann", 1, denied), new(under(1, "ann", 1, edited)), ann, "release 1 of [[ann]]"},
		{"an edit that mends", request("ann", 1), under(2, "delegator", 1, invalid), new(under(2, "ann", 1, edited)), ann, "release 1 of [[ann]]"},
		{"a mending edit that has moved", request("ann", 1), under(2, "delegator", 1, invalid, moved), new(under(2, "ann", 1, edited)), ann, "renew 1 of [[ann]]"},
		{"an edit of a changed record", request("ann", 1), under(1, "ann", 1, changed, denied), new(under(1, "ann", 1, edited)), ann, "renew 1 of [[ann]]"},
		{"an edit that is not as reviewed", request("ann", 1), under(1, "ann", 1), new(under(1, "ann", 1, edited)), Reply{By: "ann", EditedDigest: "x"}, "refuse edit-changed"},

		{"a retry", request("ann bo", 2, "ann", "bo"), pair, nil, retry, "release 2 of [[ann bo]] +ann +bo"},
		{"a retry after escalation", escalated, under(2, "ann/cy", 1), nil, retry, "release 1 of [[ann] [cy]] +cy"},
		{"a retry under a higher quorum", request("ann", 1, "ann"), under(2, "ann bo", 2), nil, retry, "wait 2 of [[ann bo]] +ann"},
		{"a retry under other approvers", request("ann", 1, "ann"), under(2, "bo", 1), nil, retry, "wait 1 of [[bo]]"},
		{"a retry of what nobody approved", request("ann", 1), under(1, "ann", 1), nil, retry, "wait 1 of [[ann]]"},
		{"a retry that is permitted", request("ann", 1), under(2, "delegator", 1, permitted), nil, retry, "release 1 of [[delegator]]"},
		{"a retry that was never held", neverHeld, under(2, "delegator", 1), nil, retry, "release 1 of [[delegator]]"},
		{"the same where a rule names another", neverHeld, under(2, "ann", 1), nil, retry, "wait 1 of [[ann]]"},
		{"the same under a quorum", neverHeld, under(2, "ann bo", 2), nil, retry, "wait 2 of [[ann bo]]"},
		{"a retry that has moved", request("ann", 1, "ann"), under(2, "ann", 1, moved, permitted), nil, retry, "renew 1 of [[ann]]"},
	} {
		if got := describe(Decide(c.request, Today{Unedited: c.unedited, Edited: c.edit}, c.reply)); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) name() string { return []string{"ann", "bo", "cy", "dee", "olga", "gone"}[d.IntN(6)] }

func (d dice) approvers() string {
	if d.oneIn(4) {
		return "delegator"
	}
	text := d.name() + " " + d.name() + "/" + d.name()
	if d.oneIn(4) {
		text += " & " + d.name() + " " + d.name()
	}
	return text
}

func (d dice) evaluation(change func(*Evaluation)) Evaluation {
	e := under(1+d.IntN(2), d.approvers(), 1+d.IntN(3), change)
	e.Denied, e.Candidates.AdminsOnly = d.oneIn(8), d.oneIn(8)
	e.Permitted, e.Rules.Partial = !e.Denied && d.oneIn(8), e.Denied && d.oneIn(2)
	return e
}

// eligible works out who can decide without the package's help.
func eligible(e Evaluation, routing action.Routing, email string) bool {
	named := routing.Named == nil && (email == "dee" || email == "olga") || slices.ContainsFunc(routing.Named, func(n action.RuleApprovers) bool {
		return slices.Contains(slices.Concat(n.Steps[:n.Step+1]...), email)
	})
	return named && email != "gone" && (email == "olga" || !e.Candidates.AdminsOnly)
}

func TestHowManyAreNeeded(t *testing.T) {
	for approvers, want := range map[string]string{
		"ann": "1 false", "ann & cy": "2 false", "ann bo & bo cy": "1 false", "ann & gone": "2 true", "gone/cy": "1 false", "delegator": "1 false",
	} {
		routing := candidates.Route(action.Routing{}, rules(1, approvers, 1))
		if got := fmt.Sprint(candidates.Needed(routing, nil), routing.Unapprovable); got != want {
			t.Errorf("%s: got %s, want %s", approvers, got, want)
		}
	}
}

func TestNothingIsReleasedOnTooFewOfTodaysApprovers(t *testing.T) {
	d, outcomes := dice{rand.New(rand.NewPCG(12, 6))}, map[Outcome]int{}
	for range 20_000 {
		r, reply := request(d.approvers(), 1+d.IntN(3)), Reply{By: d.name(), Retry: d.oneIn(3)}
		for range d.IntN(4) {
			r.Answers = append(r.Answers, action.Answer{Answer: []string{action.Approve, action.Approve, action.Reject}[d.IntN(3)], By: d.name()})
		}
		if reply.Retry && d.oneIn(4) {
			r = Request{Digest: r.Digest, Target: r.Target, NeverHeld: true}
		}
		today := Today{Unedited: d.evaluation(func(e *Evaluation) {
			if d.oneIn(6) {
				changed(e)
			}
		})}
		subject := today.Unedited
		if !reply.Retry && d.oneIn(3) {
			subject = d.evaluation(edited)
			today.Edited, reply.EditedDigest = &subject, []string{"", "edited", "other"}[d.IntN(3)]
		}
		before := slices.Clone(r.Answers)
		got := Decide(r, today, reply)
		outcomes[got.Outcome]++
		check := func(holds bool, what string) {
			if !holds {
				t.Fatalf("%s:\n%+v\n%+v\n%+v\n%+v\n%+v", what, r, today.Unedited, today.Edited, reply, got)
			}
		}
		check(slices.Equal(before, r.Answers), "the request was changed")
		if got.Outcome != Release && got.Outcome != Wait {
			continue
		}
		check(!subject.Denied, "a deny was passed")
		check(today.Edited != nil || subject.Digest == r.Digest, "it is not what was shown")
		check(reply.EditedDigest == "" || reply.EditedDigest == subject.Digest, "it is not what was reviewed")
		check(got.Routing.Quorum >= subject.Rules.Quorum, "the quorum is below today's")
		for i, named := range subject.Rules.Named {
			check(action.SameSteps(got.Routing.Named[i].Steps, named.Steps), "the approvers are not today's")
		}
		people := map[string]bool{}
		for _, answer := range r.Answers {
			if today.Edited == nil && answer.Answer == action.Approve && eligible(subject, got.Routing, answer.By) {
				people[answer.By] = true
			}
		}
		if !reply.Retry {
			check(eligible(subject, got.Routing, reply.By), "a stranger's approval was taken")
			people[reply.By] = true
		}
		if r.NeverHeld && eligible(subject, got.Routing, reply.By) {
			people[reply.By] = true
		}
		enough := len(people) >= got.Routing.Quorum
		for _, named := range got.Routing.Named {
			enough = enough && len(slices.DeleteFunc(slices.Collect(maps.Keys(people)), func(email string) bool {
				return !slices.Contains(slices.Concat(named.Steps[:named.Step+1]...), email)
			})) >= named.Quorum
		}
		check((got.Outcome == Release) == (enough || reply.Retry && subject.Permitted), "the count is wrong")
	}
	for outcome := range Release + 1 {
		if outcomes[outcome] < 500 {
			t.Errorf("the outcome %d came up only %d times", outcome, outcomes[outcome])
		}
	}
}

func TestEveryRoutingCarriesItsRecipients(t *testing.T) {
	escalated, _, _ := candidates.Escalate(request("ann/cy", 1).Routing, nil)
	for want, routing := range map[string]action.Routing{
		"&{[dee] [dee]}":           request("delegator", 1).Routing,
		"&{[dee olga] [dee olga]}": request("delegator", 2).Routing,
		"&{[ann] [ann]}":           request("ann/cy", 1).Routing,
		"&{[ann cy] [ann cy]}":     escalated,
		"&{[olga] [olga]}":         request("gone", 1).Routing,
		"&{[bo] [bo]}":             Decide(request("ann", 1), Today{Unedited: under(2, "bo", 1)}, Reply{By: "ann"}).Routing,
		"&{[cy] [cy]}":             Decide(request("ann", 1), Today{Unedited: under(2, "cy", 1, changed)}, Reply{By: "ann"}).Routing,
	} {
		if got := fmt.Sprint(routing.Recipients); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
