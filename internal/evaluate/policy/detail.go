package policy

import (
	"strconv"
	"strings"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/safetext"
)

// clip keeps a detail short, whatever the agent sent.
func clip(text string) string { return safetext.Clip(text, 120) }

func quote(text string) string { return strconv.Quote(clip(text)) }

// list names the first few destinations and counts the rest.
func list(items []string) string {
	const most = 3
	var shown []string
	for _, item := range items[:min(len(items), most)] {
		shown = append(shown, clip(item))
	}
	return strings.Join(shown, ", ") + andMore(len(items)-len(shown))
}

func andMore(count int) string {
	if count == 0 {
		return ""
	}
	return " and " + strconv.Itoa(count) + " more"
}

func (e *evaluation) money(amount action.Amount) string {
	return action.Money{Amount: amount, Currency: e.file.Currency}.String()
}

// costClause starts a sentence about the cost.
func (e *evaluation) costClause() string {
	switch cost := e.Facts.Cost; {
	case cost == nil:
		return "The cost of this is not known"
	case cost.Currency != e.file.Currency:
		return "This costs " + cost.String() + ", which is not in " + e.file.Currency
	default:
		return "This costs " + cost.String()
	}
}

var riskPhrases = map[action.Risk]string{
	action.Read:         "read",
	action.Write:        "write",
	action.ExternalSend: "send messages outside the workspace",
	action.Spend:        "spend money",
	action.Destructive:  "overwrite or delete",
	action.Admin:        "change settings or access",
}
