package workspace

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/worklimit"
	"github.com/countersign-gate/countersign/internal/config/param"
	"github.com/countersign-gate/countersign/internal/config/strictyaml"
)

// otherNotation matches the start of a path as an expression, JSONPath or a JSON pointer would have it.
var otherNotation = regexp.MustCompile(`^(params\.|\$\.|/)`)

// sensitive reads the names and paths of the values to mask.
func (l *loader) sensitive(a *Action, n *node) {
	for _, item := range l.OneOrList(n) {
		name := l.Text(item)
		a.Sensitive = append(a.Sensitive, name)
		if a.schema == nil && !otherNotation.MatchString(name) {
			continue
		}
		first, _, _ := strings.Cut(name, ".")
		switch start := otherNotation.FindString(name); {
		case a.declares(name):
		case start != "" && !a.declares(first):
			meant := name[len(start):]
			if start == "/" {
				meant = strings.ReplaceAll(meant, "/", ".")
			}
			l.refuse(item, quote(name)+" would mask nothing", "write "+quote(meant))
			a.Sensitive = append(a.Sensitive, meant)
		case !action.IsPath(name):
			l.checkParameter(a, item, name)
		case a.schema != nil:
			_ = l.within(item, func() {
				s := a.schema.within(l.budget)
				if hint := s.lacks(s.possible.of[s.root], strings.Split(action.Dotted(name), ".")); hint != "" {
					l.refuse(item, fmt.Sprintf("the schema of %s has no parameter %s", a.Name, quote(name)), hint)
				}
			})
		}
	}
	slices.Sort(a.Sensitive)
	for _, name := range a.Sensitive {
		if l.file.sensitiveRoots == nil {
			l.file.sensitiveRoots = map[string]bool{}
		}
		l.file.sensitiveRoots[looseRoot(name)] = true
	}
}

var wordJoiners = strings.NewReplacer("_", "", "-", "", " ", "")

// looseRoot returns the first name of a path, as it is in any spelling.
func looseRoot(path string) string {
	root, _, _ := strings.Cut(action.Dotted(path), ".")
	return strings.ToLower(wordJoiners.Replace(root))
}

// SensitiveIn returns what to mask in a proposal, which is stored even if it is denied for a slip of the pen. That is what
// its action lists, and other spellings of that, such as cardNumber. If there is no such action, it is what any lists.
func (f *File) SensitiveIn(p action.Proposal) (names []string) {
	spec, roots := f.Actions[p.Action], f.sensitiveRoots
	exact := map[string]bool{}
	if spec != nil {
		names, roots = spec.Sensitive, map[string]bool{}
		for _, name := range names {
			root, _, _ := strings.Cut(action.Dotted(name), ".")
			roots[looseRoot(name)], exact[root], exact[name] = true, true, true
		}
	}
	if len(roots) == 0 {
		return names
	}
	listed := len(names)
	names = slices.Clip(names)
	for member := range param.Members(p.Parameters) {
		if name := member.Name; roots[looseRoot(name)] && !exact[name] && (spec == nil || !spec.declares(name)) {
			names = append(names, name)
		}
	}
	slices.Sort(names[listed:])
	return names
}

// declares reports whether the schema names a parameter, which is then no slip for another.
func (a *Action) declares(name string) bool {
	if a.schema == nil {
		return false
	}
	_, found := slices.BinarySearch(a.schema.parameters, name)
	return found
}

// membersOf returns the members that some schemas name, and whether they leave room for others.
func membersOf(budget *worklimit.Budget, of shape) (known []string, others bool) {
	for _, part := range of {
		budget.SpendEach(1+len(part.Required)+len(part.Properties), 8)
		known = slices.AppendSeq(append(known, part.Required...), maps.Keys(part.Properties))
	}
	slices.Sort(known)
	return slices.Compact(known), allowsOthers(of)
}

func allowsOthers(of shape) bool {
	open, closed := false, false
	for _, part := range of {
		open = open || part.AdditionalProperties == true
		closed = closed || part.AdditionalProperties == false || len(part.Properties) > 0
	}
	return open || !closed
}

// lacks says how to mend a path that leads nowhere in a value of this shape, and is empty if it may lead somewhere.
func (s *schema) lacks(of shape, path []string) (hint string) {
	if s.budget.Spend(1 + len(path)); slices.Contains(path, "") {
		return "write names with one dot between them, as in payment.card"
	}
	if len(path) == 0 || of == nil {
		return ""
	}
	var types []string
	for _, part := range of {
		if part.Types != nil {
			types = append(types, part.Types.ToStrings()...)
		}
	}
	items := s.itemsOf(of)
	known, others := membersOf(s.budget, of)
	s.budget.SpendEach(1+len(known), 20+len(path[0]))
	hint = "what comes before " + quote(path[0]) + " is neither an object nor a list"
	if items != nil || slices.Contains(types, "array") {
		inItems := path
		if _, err := strconv.Atoi(path[0]); err == nil || path[0] == action.AnyStep {
			inItems = path[1:]
		}
		if hint = s.lacksInItems(items, inItems, len(inItems) == len(path)); hint == "" {
			return ""
		}
	}
	if len(known) == 0 && !slices.Contains(types, "object") && (types != nil || items != nil) {
		return hint
	}
	hint = strictyaml.Suggest(path[0], known)
	if path[0] == action.AnyStep {
		if others || slices.ContainsFunc(known, func(name string) bool { return s.lacks(s.possible.member(of, name), path[1:]) == "" }) {
			return ""
		}
	}
	// A member's name may itself hold dots.
	for i := range path {
		name := strings.Join(path[:i+1], ".")
		s.budget.Spend(1 + i + len(name)/bytesPerStep + len(known)/8)
		if member := s.possible.member(of, name); member != nil || slices.Contains(known, name) || others && i == 0 {
			if hint = s.lacks(member, path[i+1:]); hint == "" {
				return ""
			}
		}
	}
	return hint
}

// lacksInItems is lacks for a list's items. A path that took no step into them must find an object there, since a list
// of lists of itself has no end.
func (s *schema) lacksInItems(items shape, path []string, sameStep bool) string {
	if sameStep {
		for i := 0; i < len(items); i++ {
			for _, deeper := range s.itemsOf(items[i : i+1]) {
				items = s.possible.add(items, deeper)
			}
		}
		items = slices.DeleteFunc(slices.Clone(items), func(part *jsonschema.Schema) bool { return s.itemsOf(shape{part}) != nil })
	}
	return s.lacks(items, path)
}

func (s *schema) itemsOf(of shape) (items shape) {
	for _, part := range of {
		leading, rest := itemParts(part)
		for _, item := range append(slices.Clip(leading), rest) {
			items = s.possible.add(items, item)
		}
	}
	return items
}
