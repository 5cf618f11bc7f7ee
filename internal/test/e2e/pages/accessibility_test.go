package pages_test

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	. "github.com/countersign-gate/countersign/internal/test/testbed"
	"github.com/countersign-gate/countersign/internal/ui/web"
)

// findFaults lists what breaks WCAG 2.2 AA inside an element, and any sideways scroll. The dark scheme changes only
// colours, so only the rules about colour are run again on it.
const findFaults = `async root => {
	const tags = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"];
	const ofColour = axe.getRules(tags).filter(rule => rule.tags.includes("cat.color")).map(rule => rule.ruleId);
	const runOnly = matchMedia("(prefers-color-scheme: dark)").matches ? ofColour : tags;
	const {violations} = await axe.run(root, {runOnly, resultTypes: ["violations"], preload: false});
	const faults = violations.flatMap(rule => rule.nodes.map(node => rule.id + " at " + node.html.slice(0, 150) + ": " + node.failureSummary));
	const page = document.documentElement;
	return page.scrollWidth > page.clientWidth ? [...faults, "it scrolls sideways"] : faults;
}`

func (b *tab) faults(root string) []string {
	b.t.Helper()
	if !eval[bool](b, `"axe" in window`) {
		const path = "../../../../node_modules/axe-core/axe.min.js"
		Needs(b.t, path, "run npm ci")
		axe, err := os.ReadFile(path)
		Must(b.t, err)
		eval[bool](b, string(axe)+"\n;true")
	}
	return eval[[]string](b, "("+findFaults+")("+root+")")
}

// audit checks the page with all its folds open, in both schemes and at both widths.
func (b *tab) audit() {
	b.t.Helper()
	eval[bool](b, `document.querySelectorAll("details").forEach(fold => fold.open = true), true`)
	b.auditPart("document")
}

// auditDialog opens a dialog as a person would, checks it, and closes it.
func (b *tab) auditDialog(id string) {
	b.t.Helper()
	b.click("[commandfor=" + quote(id) + "]")
	b.auditPart(find(":modal"))
	b.press(kb.Escape)
	Equal(b.t, "a dialog is open after Escape", b.has(":modal"), false)
}

func (b *tab) prefer(scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	Must(b.t, err)
}

func (b *tab) auditPart(root string) {
	b.t.Helper()
	page := eval[string](b, "location.pathname + location.search")
	for _, width := range []int64{390, 1280} {
		b.resize(width)
		for _, scheme := range []string{"dark", "light"} {
			b.prefer(scheme)
			for _, fault := range b.faults(root) {
				b.t.Errorf("%s, %s, %d wide: %s", page, scheme, width, fault)
			}
		}
	}
}

func TestEveryPageIsAccessible(t *testing.T) {
	t.Parallel()
	// A long word is what pushes a page sideways.
	s := newScene(t, strings.Repeat("long", 20)+turning)
	s.Owner.NewToken(`["read"]`)
	s.Owner.NewAgent("helper", "{}").Propose("orders.get", `{"order_id":"A-1"}`)
	guest := invite(s.World, "maximiliana.featherstonehaugh@subsidiary.acme.example")
	pages := append(s.pages(), "/agents/helper", "/no-such-page")
	const shares = 2
	for share := range shares {
		t.Run("pages "+strconv.Itoa(share), func(t *testing.T) {
			t.Parallel()
			b := tabOf(t, s.World, s.Owner)
			for i := share; i < len(pages); i += shares {
				b.open(pages[i])
				b.audit()
			}
		})
	}
	t.Run("dialogs", func(t *testing.T) {
		t.Parallel()
		b := tabOf(t, s.World, s.Owner)
		b.open("/delegations/" + s.agent.Delegation)
		for _, id := range []string{"stop-dialog", "me-dialog", "rotate", "finish"} {
			b.auditDialog(id)
		}
		b.open("/people")
		b.auditDialog("remove-" + guest.ID)
		b.auditDialog("reinvite-" + guest.ID)
	})
	t.Run("after a form", func(t *testing.T) {
		t.Parallel()
		b := tabOf(t, s.World, s.Owner)
		b.open("/inbox/" + s.refund + "/edit")
		b.fill(amountBox, "5")
		b.follow("#preview")
		b.audit()
		b.open("/people")
		b.fill("[name=name]", "ci")
		b.follow("#make-token")
		b.audit()
	})
	t.Run("reviewing the policy", func(t *testing.T) {
		t.Parallel()
		b := tabOf(t, s.World, s.Owner)
		b.open("/policy/history/1")
		b.follow("#roll-back")
		Equal(t, "the review is shown", b.has("#changes"), true)
		b.audit()
		b.fill("[name=source]", "version: 1\nnonsense: true")
		b.follow("#review")
		Equal(t, "the problems are shown", b.has("#problems"), true)
		b.audit()
	})
	t.Run("signed out", func(t *testing.T) {
		t.Parallel()
		b := newTab(t, s.World)
		for _, path := range []string{web.JoinLink("", guest.Invite), web.JoinLink("", "spent"), "/signin"} {
			b.open(path)
			b.audit()
		}
		b.fill("[name=email]", "nobody@acme.example")
		b.fill("[name=password]", "wrong")
		b.pressToLoad(kb.Enter)
		Equal(t, "the refusal is shown", b.has(alert), true)
		b.audit()
	})
}

func TestTheFirstStepsAreAccessible(t *testing.T) {
	t.Parallel()
	w, link := startEmpty(t)
	b := newTab(t, w)
	b.open(link)
	b.audit()
	b.setUp()
	b.audit()
	b.open("/delegations/new")
	b.fill("[name=title]", "Try it out")
	b.follow("#delegate")
	b.audit()
	// This shows the banner, a message and the empty Inbox at once.
	b.open("/inbox")
	b.click("#stop")
	b.follow("#stop-confirm")
	b.audit()
}

func TestTheAuditCanFail(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	b := newTab(t, w)
	b.resize(390)
	b.open("/signin")
	eval[bool](b, `document.querySelector("main").append(document.createElement("input")),
		document.querySelector("h1").style.color = "#222",
		document.body.style.width = "600px", true`)
	b.prefer("light")
	light := strings.Join(b.faults("document"), "\n")
	Contains(t, light, "label at <input", "it scrolls sideways")
	Lacks(t, light, "color-contrast")
	b.prefer("dark")
	Contains(t, strings.Join(b.faults("document"), "\n"), "color-contrast at <h1")
}
