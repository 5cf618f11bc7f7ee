package web

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/manage/admin"
)

// policyTabs are the parts of the Policy section.
var policyTabs = []navItem{
	{Path: "/policy", Label: "File"}, {Path: "/policy/history", Label: "History"}, {Path: "/policy/shadow", Label: "Shadow"},
	{Path: "/policy/explain", Label: "Explain"}, {Path: "/policy/campaigns", Label: "Campaigns"},
}

type tab struct {
	navItem
	Current bool
}

// PolicyTabs marks the tab that this page belongs to.
func (f *frame) PolicyTabs() (tabs []tab) {
	for i, item := range policyTabs {
		tabs = append(tabs, tab{item, f.url.Path == item.Path || i > 0 && f.Under(item.Path)})
	}
	return tabs
}

// sourceText is the text of a workspace file, with plain line ends, as a form sends it back.
type sourceText string

func sourceOf(text []byte) sourceText {
	return sourceText(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)))
}

// Lines splits the text.
func (t sourceText) Lines() []string { return strings.Split(strings.TrimSuffix(string(t), "\n"), "\n") }

// Rows is the height at which the editor needs no scrolling, and has room to grow.
func (t sourceText) Rows() int { return strings.Count(string(t), "\n") + 10 }

// Numbers numbers the editor's rows.
func (t sourceText) Numbers() string {
	var numbers strings.Builder
	for n := range t.Rows() {
		fmt.Fprintln(&numbers, n+1)
	}
	return numbers.String()
}

// Line returns one line, counting from 1, or "" if there is no such line.
func (t sourceText) Line(n int) string {
	for line := range strings.Lines(string(t)) {
		if n--; n == 0 {
			return strings.TrimSpace(line)
		}
	}
	return ""
}

type versionPage struct {
	Number int
	Source sourceText
}

func (s *Site) policyPages() {
	s.AddNav("/policy", "Policy", "rules")
	s.editorPages()
	s.historyPages()
	handlePage(s, "GET /policy/shadow", "shadow", "Shadow report", s.shadows)
	s.explainPages()
	s.campaignPages()
	s.suggestionPages()
}

func (s *Site) historyPages() {
	handleList(s, "GET /policy/history", "history", "History of the policy", s.Admin.Versions)
	title := func(p versionPage) string { return fmt.Sprint("Version ", p.Number) }
	handleItem(s, "GET /policy/history/{id}", "version", title, func(v *Visit) (versionPage, error) { return s.version(v, v.id()) })
	s.Handle("POST /policy/history/{id}/erase", func(v *Visit) error {
		n, err := strconv.ParseInt(v.id(), 10, 32)
		if err != nil {
			return errNoPage
		}
		remains, err := s.Audit.EraseVersion(v.Context(), v.Person, int(n), v.Form("vacuum") != "")
		if err != nil {
			return err
		}
		return v.Redirect("/policy/history", remains)
	})
}

func (s *Site) version(v *Visit, number string) (versionPage, error) {
	n, err := strconv.ParseInt(number, 10, 32)
	if err != nil {
		return versionPage{}, errNoPage
	}
	text, err := s.Admin.Source(v.Context(), v.Person, int(n))
	return versionPage{int(n), sourceOf(text)}, err
}

const suggestionGone = "That suggestion has been accepted or dismissed already. If it was accepted, it is one of the versions here."

func (s *Site) suggestionPages() {
	page := s.page("suggestion")
	s.Handle("GET /policy/suggestions/{id}", func(v *Visit) error {
		suggestion, err := s.Admin.Insight(v.Context(), v.Person, v.id())
		switch {
		case fault.Is(err, fault.NotFound):
			return v.redirect("/policy/history", flash{Text: suggestionGone, Tone: warning})
		case suggestion.Rule == "" && err == nil:
			return fault.New(fault.NotFound, "this insight offers no rule")
		case suggestion.Rule == "":
			return err
		case err != nil:
			// A rule that cannot be tried can still be read and dismissed.
			suggestion = admin.Suggestion{Insight: suggestion.Insight}
		}
		return v.RenderFailed(page, "A suggested rule", suggestion, err)
	})
	s.Handle("POST /policy/suggestions/{id}/accept", func(v *Visit) error {
		applied, err := s.Admin.AcceptSuggestion(v.Context(), v.Person, v.id())
		if fault.Is(err, fault.NotFound) {
			return v.redirect("/policy/history", flash{Text: "Nothing was changed. " + suggestionGone, Tone: warning})
		} else if err != nil {
			return err
		}
		return v.Redirect("/policy/history", fmt.Sprintf("The rule is in force, as part of version %d.", applied.Version))
	})
}
