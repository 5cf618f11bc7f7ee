package web

import "github.com/countersign-gate/countersign/internal/record/store"

// framed gives a shared template one item, and the page around it.
type framed[T any] struct {
	Frame *frame
	Item  T
}

// ShowPull is for the template "pull".
func (f *frame) ShowPull(p store.Pull) framed[store.Pull] { return framed[store.Pull]{f, p} }

// ShowErrors is for the template "rule-errors".
func (f *frame) ShowErrors(e *store.RuleErrors) framed[*store.RuleErrors] {
	return framed[*store.RuleErrors]{f, e}
}
