package pages_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/chromedp/cdproto/animation"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// setSpeed sets how fast the page's animation clock runs, so that a test can choose the time between two clicks.
func (b *tab) setSpeed(rate float64) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, animation.SetPlaybackRate, animation.SetPlaybackRateParams{PlaybackRate: rate})
	Must(b.t, err)
}

// secondHalf presses a point at each of the times after which a double click's second half comes. It fails if that
// point is not on the given control, or if any press reaches a button.
func (b *tab) secondHalf(x, y float64, over string, press func(x, y float64)) {
	b.t.Helper()
	Equal(b.t, over+" is under the pointer", eval[bool](b, fmt.Sprintf(`(box => box.left < %[1]f && %[1]f < box.right && box.top < %[2]f && %[2]f < box.bottom)(%[3]s.getBoundingClientRect())`,
		x, y, find(over))), true)
	for _, milliseconds := range []int{0, 120, 300, 490} {
		eval[bool](b, fmt.Sprintf(`document.getAnimations().forEach(a => a.currentTime = %d), true`, milliseconds))
		Equal(b.t, "a button takes the press", eval[bool](b, fmt.Sprintf(`document.elementFromPoint(%f, %f).closest("button") !== null`, x, y)), false)
		press(x, y)
	}
	b.setSpeed(1)
}

func (b *tab) clickAt(x, y float64) {
	b.t.Helper()
	b.do(chromedp.MouseClickXY(x, y))
}

func (b *tab) tapAt(x, y float64) {
	b.t.Helper()
	for _, touch := range []input.DispatchTouchEventParams{{Type: "touchStart", TouchPoints: []*input.TouchPoint{{X: x, Y: y}}}, {Type: "touchEnd", TouchPoints: []*input.TouchPoint{}}} {
		_, err := chromedp.Call(b.ctx, input.DispatchTouchEvent, touch)
		Must(b.t, err)
	}
}

func (b *tab) becomePhone() {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(390, 600, chromedp.EmulateMobile, chromedp.EmulateTouch))
}

func (b *tab) turnScriptOff() {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true})
	Must(b.t, err)
}

func refundOf(agent *Agent, order string, cents int) string {
	agent.T.Helper()
	return agent.Expect(action.Held, "floor.money", "payments.refund", fmt.Sprintf(`{"order_id":%q,"amount":%d}`, order, cents)).TraceID
}

func failedRefund(w *World, agent *Agent, order string) string {
	w.T.Helper()
	w.Shop.Next("/refunds", Respond(http.StatusBadRequest, `{"error":"no"}`))
	return w.Approved(agent, action.Failed, "payments.refund", fmt.Sprintf(`{"order_id":%q,"amount":500,"card":%q}`, order, cardNumber)).TraceID
}

func TestADoubleClickApprovesOneRequest(t *testing.T) {
	t.Parallel()
	for _, script := range []bool{true, false} {
		w, agent := start(t)
		large, small := refundOf(agent, "A-1", 49000), refundOf(agent, "A-2", 500)
		b := tabOf(t, w, w.Owner)
		if !script {
			b.turnScriptOff()
		}
		b.open("/inbox/" + small)
		x, y := b.centre(approve)
		b.setSpeed(0)
		b.loading(func() { b.clickAt(x, y) })
		Contains(t, b.text("article"), "$490.00")
		b.secondHalf(x, y, approve, b.clickAt)
		agent.Await(small, action.Succeeded)
		Equal(t, "the refund that came under the pointer", agent.Status(large).State, action.Held)

		b.follow(approve)
		agent.Await(large, action.Succeeded)
	}
}

func TestADoubleClickMarksOneActionAsDone(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	first, second := failedRefund(w, agent, "A-1"), failedRefund(w, agent, "A-2")
	const happened = `button[formaction$="/done"]`
	b := tabOf(t, w, w.Owner)
	// In a low window the buttons stick to the bottom, so the next card's are in the same place.
	b.do(chromedp.EmulateViewport(1280, 420))
	b.open("/dead-letter")
	b.settle()
	at := eval[[]float64](b, `(box => [box.x + box.width / 2, box.y + box.height / 2])(`+find(happened)+`.getBoundingClientRect())`)
	b.setSpeed(0)
	b.loading(func() { b.clickAt(at[0], at[1]) })
	b.secondHalf(at[0], at[1], happened, b.clickAt)
	Contains(t, b.text(notice), "Marked as done: Refund order A-1")
	Equal(t, "the first", agent.Status(first).State, action.Succeeded)
	Equal(t, "the second", agent.Status(second).State, action.Failed)
}

func TestTheTapThatClosesADialogDoesNothingElse(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	id := refund(agent, "A-1")
	b := tabOf(t, w, w.Owner)
	b.becomePhone()
	b.open("/inbox/" + id)
	b.settle()
	at := eval[[]float64](b, `(box => [box.right - 10, box.bottom - 10])(`+find(approve)+`.getBoundingClientRect())`)
	b.tapAt(b.centre("button.me"))
	b.until(find(":modal"))
	b.settle()
	b.setSpeed(0)
	b.tapAt(at[0], at[1])
	b.until("!" + find(":modal"))
	b.secondHalf(at[0], at[1], approve, b.tapAt)
	b.settle()
	Equal(t, "the refund", agent.Status(id).State, action.Held)

	b.loading(func() { b.tapAt(at[0], at[1]) })
	agent.Await(id, action.Succeeded)
}

func TestEveryDialogIsModalKeepsTheFocusAndHasCancel(t *testing.T) {
	t.Parallel()
	s := newScene(t, "")
	s.Owner.NewToken(`["read"]`)
	s.Owner.Invite("otto@acme.example", "owner")
	invite(s.World, "max@acme.example")
	b, before, dialogs := tabOf(t, s.World, s.Owner), trailRows(s.World), 0
	b.setSpeed(20)
	for _, path := range []string{"/people", "/delegations/" + s.agent.Delegation, "/activity/" + s.answer} {
		b.open(path)
		for _, id := range eval[[]string](b, `[...document.querySelectorAll("`+map[bool]string{true: "main "}[path != "/people"]+`dialog")].map(d => d.id)`) {
			dialogs++
			b.click("[commandfor=" + quote(id) + "]")
			Equal(t, id+" is modal", b.has("#"+id+":modal"), true)
			Equal(t, "the focus starts on", b.text(":focus"), "Cancel")
			for range 4 {
				b.press(kb.Tab)
				Equal(t, "the focus stays in "+id, b.has(":modal :focus"), true)
			}
			b.click(":modal button[formmethod=dialog]")
			Equal(t, id+" is open after Cancel", b.has("dialog[open]"), false)
		}
	}
	Equal(t, "dialogs were found", dialogs > 10, true)
	Equal(t, "trail rows", trailRows(s.World), before)
}

func TestShortcutsRestWhileADialogIsOpen(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	id := refund(agent, "A-1")
	b := tabOf(t, w, w.Owner)
	b.open("/inbox/" + id)
	b.click("#stop")
	b.press("xa" + kb.Enter)
	Equal(t, "Enter has pressed Cancel", b.has("dialog[open]"), false)
	Equal(t, "a tick", b.has("#list :checked"), false)
	Equal(t, "the refund", agent.Status(id).State, action.Held)
}

func TestEnterInAFieldDecidesNothing(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	w.Shop.Next("/notes", HangUp)
	lost := agent.Propose("notes.create", `{"text":"one"}`).TraceID
	first, second := refund(agent, "A-1"), refund(agent, "A-2")
	before := trailRows(w)
	for _, script := range []bool{true, false} {
		b := tabOf(t, w, w.Owner)
		if !script {
			b.turnScriptOff()
		}
		for _, path := range []string{"/inbox/" + first, "/inbox/review?id=" + first + "&id=" + second, "/dead-letter"} {
			b.open(path)
			b.fill("[name=note]", "Fine, go ahead")
			b.press(kb.Enter)
			if path == "/dead-letter" {
				b.click("[name=accept_duplicate]")
				b.press(kb.Enter)
			}
			b.settle()
			Equal(t, "the note on "+path, eval[string](b, find("[name=note]")+".value"), "Fine, go ahead")
			if script {
				Contains(t, b.text(".enter-hint"), "choose one of the buttons")
			}
		}
	}
	Equal(t, "trail rows", trailRows(w), before)
	Equal(t, "the lost note", agent.Status(lost).State, action.Unknown)

	// R chooses Reject, and leaving the note takes that back.
	b := tabOf(t, w, w.Owner)
	b.open("/inbox/review?id=" + first + "&id=" + second)
	b.press("r" + kb.Escape)
	b.fill("[name=note]", "No")
	b.press(kb.Enter)
	Contains(t, b.text(".enter-hint"), "choose one of the buttons")
	b.pressToLoad(kb.Escape + "r" + kb.Enter)
	Contains(t, b.text(notice), "Rejected 2 requests")
}

func TestAHeldEnterPressesNothingOnTheNextPage(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	id := refund(agent, "A-1")
	b := tabOf(t, w, w.Owner)
	b.open("/inbox/" + id)
	eval[bool](b, `addEventListener("submit", () => window.sent = true), true`)
	b.press("a")
	held := *kb.Encode('\r')[0]
	held.Text, held.AutoRepeat = "\r", new(true)
	_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, held)
	Must(t, err)
	Equal(t, "the form was sent", eval[bool](b, `"sent" in window`), false)
	b.pressToLoad(kb.Enter)
	agent.Await(id, action.Succeeded)
}

func TestALiveUpdatePutsNoButtonUnderThePointer(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	first, second := failedRefund(w, agent, "A-1"), failedRefund(w, agent, "A-2")
	for _, name := range []string{"buyer", "trusted"} {
		w.Owner.Post("/v1/campaigns", `{"name":"kill_switch","agents":["`+name+`"]}`).Want(http.StatusOK)
	}
	b := tabOf(t, w, w.Owner)
	b.do(chromedp.EmulateViewport(1280, 2000))
	b.open("/dead-letter")
	retry := "[data-card=" + quote(second) + "] button.primary"
	_, before := b.centre(retry)
	w.Owner.Post("/v1/dead-letter/"+first+"/dismiss", "").Want(http.StatusOK)
	b.until(find(".gone"))
	_, after := b.centre(retry)
	Equal(t, "the place of the next card's button", after, before)

	x, y := b.centre(".lift")
	b.do(chromedp.MouseEvent("mouseMoved", x, y))
	w.Owner.Do(http.MethodDelete, "/v1/kill-switch/agents/buyer", "").Want(http.StatusOK)
	b.until(`document.querySelectorAll(".lift").length === 1 && document.getAnimations().length === 1`)
	b.secondHalf(x, y, ".lift", b.clickAt)
	b.follow(".lift")
	Contains(t, b.text(notice), "The kill switch is lifted")
}

func TestEachMissedClickStartsTheWaitAgain(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	id := refund(agent, "A-1")
	b := tabOf(t, w, w.Owner)
	b.turnScriptOff()
	b.open("/inbox/" + id)
	x, y := b.centre(approve)
	b.setSpeed(0)
	b.open("/inbox/" + id)
	for range 5 {
		eval[bool](b, `document.getAnimations().forEach(a => a.currentTime += 280), true`)
		b.clickAt(x, y)
	}
	b.setSpeed(1)
	b.settle()
	Equal(t, "the refund", agent.Status(id).State, action.Held)
}

func TestASentenceTypedOutsideTheNoteGoesIntoIt(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	id := refund(agent, "A-1")
	b := tabOf(t, w, w.Owner)
	for _, path := range []string{"/inbox/" + id, "/inbox/review?id=" + id} {
		for _, sentence := range []string{"what is this amount about", "Approved", "a bit much", "are you sure", "Fine, go ahead"} {
			eval[bool](b, `location.protocol === "http:" && (sessionStorage.clear(), true)`)
			b.open(path)
			b.press(sentence + kb.Enter)
			Equal(t, "the note", b.value("[name=note]"), sentence)
			Contains(t, b.text(".enter-hint"), "decides nothing")
		}
	}
	b.press(kb.Escape + "a" + kb.Escape + kb.Enter)
	Equal(t, "the focus after Escape", b.has(approve+":focus"), false)
	Equal(t, "the refund", agent.Status(id).State, action.Held)
}

func TestReloadAndBackShowPagesAndRepeatNothing(t *testing.T) {
	t.Parallel()
	w, agent := start(t)
	id := agent.Propose("payments.refund", `{"order_id":"A-1","amount":1999,"card":"`+cardNumber+`"}`).TraceID
	b := tabOf(t, w, w.Owner)
	b.setSpeed(20)
	for _, c := range []struct{ path, field, text, button, shows string }{
		{"/delegations/new", "[name=title]", "A job", "#delegate", ".copy pre"},
		{"/people", "[name=name]", "ci", "#make-token", ".copy pre"},
		{"/people", "[name=email]", "max@acme.example", "#invite", ".copy pre"},
		{"/inbox/" + id, "[name=note]", "Checked", "#reveal", "article .fields"},
		{"/inbox/" + id + "/edit", amountBox, "5", "#preview", "article .money"},
		{"/policy", "[name=source]", "nonsense: true", "#review", "#problems"},
		{"/delegations/" + agent.Delegation, "[name=cap]", "5,00", "#save", alert},
	} {
		b.open(c.path)
		b.fill(c.field, c.text)
		b.follow(c.button)
		shown, rows := b.text(c.shows), trailRows(w)
		b.loading(func() { eval[bool](b, "setTimeout(() => location.reload()), true") })
		Equal(t, "after reloading "+c.path, b.text(c.shows), shown)
		b.follow(".brand")
		eval[bool](b, "setTimeout(() => history.back()), true")
		b.until(find(c.shows) + ".innerText === " + quote(shown))
		Equal(t, "trail rows", trailRows(w), rows)
	}
}
