package workspace

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
)

// describeOperatorPart digests the compiled operator's part, so that layout, order, comments and
// spelt-out defaults make no difference. A key that is added to the operator's part must be added here.
func (f *File) describeOperatorPart() string {
	var parts []string
	for _, c := range f.Connectors {
		parts = append(parts, "connector "+c.Fingerprint())
	}
	for _, a := range f.Actions {
		parts = append(parts, "action "+a.describe())
	}
	for _, pattern := range f.Boundaries.Inside {
		parts = append(parts, fmt.Sprintf("inside %q", pattern))
	}
	for _, kept := range f.Boundaries.KeepInside {
		parts = append(parts, fmt.Sprintf("keep_inside %q %q", kept.Name, kept.Pattern))
	}
	for _, hook := range f.Webhooks {
		parts = append(parts, fmt.Sprintf("webhook %#v", hook))
	}
	parts = append(parts, fmt.Sprintf("notify %#v", f.Notify), fmt.Sprintf("engine %#v", f.Engine), fmt.Sprint("retention ", f.Retention))
	return fmt.Sprintf("%x", sha256.Sum256([]byte(asSet(parts))))
}

func asSet(parts []string) string {
	slices.Sort(parts)
	return strings.Join(slices.Compact(parts), "\n")
}

func (a *Action) describe() string {
	parts := []string{fmt.Sprintf("is %q %q %q %q %q %q %t %q %q", a.Name, a.Connector, a.Operation, a.Description,
		string(a.Schema), a.Sensitive, a.Draft, a.summary.describe(), a.to.describe())}
	if c := a.cost; c != nil {
		parts = append(parts, fmt.Sprintf("cost %q %q %t", c.amount.describe(), c.currency.describe(), c.minor))
	}
	for _, e := range a.effects {
		parts = append(parts, fmt.Sprintf("effect %q %q %q %q %q",
			e.condition.describe(), e.risks, e.floor, e.changes.describe(), e.creates.describe()))
	}
	if a.Lookup != nil {
		parts = append(parts, fmt.Sprintf("lookup %q %t %#v", a.Lookup.Action, a.Lookup.Optional, a.Lookup.show))
		for name, e := range a.Lookup.with {
			parts = append(parts, fmt.Sprintf("with %q %q", name, e.describe()))
		}
	}
	return fmt.Sprintf("%q", asSet(parts))
}

func (r *records) describe() string {
	if r == nil {
		return ""
	}
	return r.kind + " " + r.id.describe()
}

func (e *Expression) describe() string {
	if e == nil {
		return ""
	}
	return e.normal
}
