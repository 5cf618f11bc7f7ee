package workspace

import "fmt"

// Target says where an action goes: the operation, and the connector's address and sender. It is "" if there
// is no such action.
func (f *File) Target(actionName string) string {
	a := f.Action(actionName)
	if a == nil {
		return ""
	}
	c := f.Connectors[a.Connector]
	if c == nil {
		return "built-in " + a.Name
	}
	target := a.call() + " at " + c.URL
	if c.Command != nil {
		target += fmt.Sprintf("%q", c.Command)
	}
	// The other types are told apart by their URL's scheme.
	if c.Type != HTTP && c.Type != SMTP {
		target = c.Type + " " + target
	}
	if c.From != "" {
		target += " from " + c.From
	}
	return target
}
