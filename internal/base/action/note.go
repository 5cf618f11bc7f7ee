package action

import "time"

// Step is something that a person does to an action.
type Step string

// The steps that can carry a note.
const (
	StepApprove Step = "approve"
	StepReject  Step = "reject"
	StepRetry   Step = "retry"
	StepDone    Step = "done"
	StepDismiss Step = "dismiss"
)

// Past returns the step in the past tense, to follow a person's name, as in "ann approved it".
func (s Step) Past() string {
	switch s {
	case StepApprove:
		return "approved it"
	case StepReject:
		return "rejected it"
	case StepRetry:
		return "retried it"
	case StepDone:
		return "marked it done"
	default:
		return "dismissed it"
	}
}

// Note is what a person wrote with a step.
type Note struct {
	By   string    `json:"by"`
	At   time.Time `json:"at"`
	Step Step      `json:"step" enum:"approve,reject,retry,done,dismiss"`
	Text string    `json:"text"`
}

// Unattributed returns latest unless it only repeats the last of notes. What is left is mostly Countersign's own remark.
func Unattributed(latest string, notes []Note) string {
	if len(notes) > 0 && notes[len(notes)-1].Text == latest {
		return ""
	}
	return latest
}
