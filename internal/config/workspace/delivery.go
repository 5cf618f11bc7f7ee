package workspace

import (
	"cmp"
	"fmt"
	"slices"
)

// DefaultConcurrency is how many calls one node has in flight to a service that documents no limit.
const DefaultConcurrency = 64

const maxConcurrency = 256

// typeConcurrency holds the lower defaults. Microsoft 365 takes three connections at once, Slack about one message a
// second in each channel, and Stripe 25 requests a second at each endpoint.
var typeConcurrency = map[string]int{SMTP: 3, Slack: 4, Stripe: 8}

// delivery reads how a connector's calls are paced, and how its answers are read.
func (l *loader) delivery(c *Connector, n *node) {
	c.Concurrency = cmp.Or(typeConcurrency[c.Type], DefaultConcurrency)
	if concurrency := n.Get("concurrency"); concurrency != nil {
		c.Concurrency = l.Int(concurrency, 1, maxConcurrency)
	}
	notDone := n.Get("not_done")
	if notDone != nil && c.Type == MCP && n.Get("command") != nil {
		l.Fail(notDone, "not_done lists HTTP statuses, and a command gives none", "remove it")
	}
	for _, item := range l.List(notDone) {
		status := l.Int(item, 400, 599)
		switch {
		case status == 504, status == 524:
			l.Fail(item, fmt.Sprintf("%d says that a gateway stopped waiting, so the service may still act", status),
				"remove it; if an http service honours Idempotency-Key, set deduplicates")
		case c.Type == Stripe && (status == 409 || status == 500):
			l.Fail(item, fmt.Sprintf("Stripe can answer %d and still make the refund", status),
				"remove it: the connector looks for the refund and tries again by itself")
		}
		c.NotDone = append(c.NotDone, status)
	}
	slices.Sort(c.NotDone)
	c.NotDone = slices.Compact(c.NotDone)
}
