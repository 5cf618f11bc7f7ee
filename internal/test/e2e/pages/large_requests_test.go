package pages_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func repeated(count int, format string) string {
	parts := make([]string, count)
	for i := range parts {
		parts[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(parts, ",")
}

func TestALargeCardIsShownWholeAtAFewTimesItsSize(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ parameters, last string }{
		"many members":      {"{" + repeated(10_000, `"%d":0`) + `,"z":"the end"}`, "the end"},
		"hidden characters": {`{"text":"` + strings.Repeat("a\u200b", 25_000) + "\u202e" + `"}`, "U+202E"},
		"deep lists":        {`{"a":` + strings.Repeat("[", 60) + strings.Repeat("0,", 50_000) + `"the end"` + strings.Repeat("]", 60) + "}", "the end"},
	} {
		t.Run(name, func(t *testing.T) {
			w := Start(t, File)
			id := w.Owner.Delegate("trusted").Propose("contracts.sign", c.parameters).TraceID
			page := visitorOf(w, w.Owner).get("/inbox/" + id).want(http.StatusOK).body
			Contains(t, page, c.last)
			Lacks(t, page, "\u200b", "\u202e")
			if len(page) > 8*len(c.parameters) {
				t.Errorf("%d bytes of parameters make a page of %d", len(c.parameters), len(page))
			}
		})
	}
}

func TestLargeRequestsShortenTheirOwnListsAndNoOthers(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	bulky, review := w.Owner.Delegate("trusted"), "/inbox/review?"
	for i := range 4 {
		review += "&id=" + bulky.Propose("contracts.sign", fmt.Sprintf(`{"n":%d,"text":"%s"}`, i, strings.Repeat("x", 600_000))).TraceID
	}
	small := refund(w.Owner.NewAgent("trusted", "{}"), "A-1")
	owner := visitorOf(w, w.Owner)
	list := owner.get("/inbox/" + small).want(http.StatusOK).body
	Contains(t, list, "Show all 4", `id="row-`+small)
	Equal(t, "rows", strings.Count(list, `id="row-`), 2)
	Contains(t, owner.get(review).want(http.StatusOK).body, "Answer 2 requests", "2 more stay ticked")
}
