package pages_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	. "github.com/countersign-gate/countersign/internal/test/testbed"
	"github.com/countersign-gate/countersign/internal/ui/web"
)

// startEmpty runs a server with no file and no owner, and returns the path of its set-up link.
func startEmpty(t *testing.T) (*World, string) {
	w := New(t)
	config := w.Config()
	config.OwnerEmail, config.OwnerPassword = "", ""
	w.Node = w.Run(config)
	return w, web.JoinLink("", w.SetupInvite)
}

func (b *tab) setUp() {
	b.t.Helper()
	b.fill("[name=email]", OwnerEmail)
	b.fill("[name=password]", Password)
	b.pressToLoad(kb.Enter)
}

// copyAll presses each Copy button, and returns what reached the clipboard.
func (b *tab) copyAll() (copied []string) {
	b.t.Helper()
	for _, name := range []string{"clipboard-read", "clipboard-write"} {
		_, err := chromedp.CallBrowser(b.ctx, browser.SetPermission, browser.SetPermissionParams{
			Permission: &browser.PermissionDescriptor{Name: name}, Setting: browser.PermissionSettingGranted,
			BrowserContextID: chromedp.FromContext(b.ctx).BrowserContextID,
		})
		Must(b.t, err)
	}
	for next := "[data-copy]:not([data-pressed])"; b.has(next); {
		b.click(next)
		b.until(find(next) + `.textContent === "Copied"`)
		eval[bool](b, find(next)+`.toggleAttribute("data-pressed")`)
		copied = append(copied, eval[string](b, "navigator.clipboard.readText()"))
	}
	return copied
}

func TestFromTheSetUpLinkToAFirstAnswer(t *testing.T) {
	t.Parallel()
	Needs(t, "curl", "install it")
	w, link := startEmpty(t)
	b := newTab(t, w)
	b.open(link)
	b.setUp()
	b.follow(`main a[href="/delegations/new"]`)
	b.fill("[name=title]", "Try it out")
	b.follow("#delegate")

	shell := exec.CommandContext(t.Context(), "sh", "-ec", strings.Join(b.copyAll(), "\n"))
	shell.Env = append(shell.Environ(), "no_proxy=*")
	output, err := shell.CombinedOutput()
	Contains(t, string(output), `"state":"held"`)
	Must(t, err)

	b.follow(`main a[href="/inbox"]`)
	Contains(t, b.text("article"), "Try it out", "To try the Inbox out.")
	b.follow(approve)
	Contains(t, b.text(notice), "Approved")

	b.open(link)
	Equal(t, "the link works twice", b.has("[name=password]"), false)
}
