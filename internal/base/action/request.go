package action

import (
	"slices"
	"time"
)

// RuleApprovers holds the approvers that one rule names. Step is the last of its steps that has been reached.
type RuleApprovers struct {
	Rule   string     `json:"rule"`
	Steps  [][]string `json:"steps"`
	Step   int        `json:"step"`
	Quorum int        `json:"quorum"`
}

// Routing says who is asked, and when that next changes.
type Routing struct {
	// Named has each matched rule that names approvers. Every one of them must be satisfied.
	Named []RuleApprovers `json:"named,omitempty"`
	// Steps is the workspace's own list, used if there is no such rule, and Step the last one reached.
	Steps [][]string `json:"steps"`
	Step  int        `json:"step"`
	// Quorum is how many different people must approve in all.
	Quorum int `json:"quorum"`
	// Version is that of the workspace file which gave the steps and the quorum.
	Version int `json:"version,omitzero"`
	// Unapprovable says that too few people are in the steps, reached or not. Reported says that an insight tells of it.
	Unapprovable bool `json:"unapprovable,omitzero"`
	Reported     bool `json:"reported,omitzero"`
	// Each of these times is zero once it has fired for the last time.
	InsightAt  time.Time `json:"insight_at,omitzero"`
	EscalateAt time.Time `json:"escalate_at,omitzero"`
	// Paused is set once the request has paused its delegation, which it does only once.
	Paused bool `json:"paused,omitzero"`
	// Recipients is not stored, since people change. Package approval sets it on every routing that it returns.
	Recipients *Recipients `json:"-"`
}

// Recipients holds the addresses that a routing came to when it was worked out.
type Recipients struct {
	// Notified get the request's mail. Asked are recorded as asked, which lets a member see the request.
	Notified, Asked []string
}

// AsksAs reports whether two routings have the same approvers and quorum.
func (r Routing) AsksAs(other Routing) bool {
	return r.Quorum == other.Quorum && r.Unapprovable == other.Unapprovable && SameSteps(r.Steps, other.Steps) &&
		slices.EqualFunc(r.Named, other.Named, func(a, b RuleApprovers) bool {
			return a.Quorum == b.Quorum && a.Step == b.Step && SameSteps(a.Steps, b.Steps)
		})
}

// NeedsOne reports whether any one approval is sure to be enough.
func (r Routing) NeedsOne() bool { return r.Quorum <= 1 && len(r.Named) <= 1 }

// SameSteps reports whether two lists of approvers are equal.
func SameSteps(a, b [][]string) bool { return slices.EqualFunc(a, b, slices.Equal) }

// Answer is one person's approval or rejection of a request.
type Answer struct {
	Answer string    `json:"answer"`
	By     string    `json:"by"`
	At     time.Time `json:"at"`
}

// The two answers.
const (
	Approve = "approve"
	Reject  = "reject"
)

// ApprovedBy reports whether one of the answers is the person's approval.
func ApprovedBy(answers []Answer, email string) bool {
	return slices.ContainsFunc(answers, func(a Answer) bool { return a.Answer == Approve && a.By == email })
}

// Approvers lists those who have approved.
func Approvers(answers []Answer) (people []string) {
	for _, answer := range answers {
		if answer.Answer == Approve {
			people = append(people, answer.By)
		}
	}
	return people
}
