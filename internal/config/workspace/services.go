package workspace

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/config/strictyaml"
)

func (l *loader) mcpConnector(c *Connector, n *node) {
	command := n.Get("command")
	if (command == nil) == (n.Get("url") == nil) {
		l.Fail(n, "an mcp connector has either a command or a url", "give it one of them")
		return
	}
	l.mcpSessions(c, n)
	if command == nil {
		l.forbid(n.Get("cwd"), "cwd is for a command", "remove it")
		l.forbid(n.Get("env"), "env is for a command", "use headers with a url")
		l.httpConnector(c, n)
		return
	}
	l.forbid(n.Get("headers"), "headers are for a url", "use env with a command")
	l.forbid(n.Get("insecure"), "insecure is for a url", "remove it")
	c.Command = l.command(command)
	if cwd := n.Get("cwd"); cwd != nil {
		if c.Cwd = l.Text(cwd); c.Cwd == "" || strings.HasPrefix(c.Cwd, "~") || strings.Contains(c.Cwd, "${") {
			l.Fail(cwd, "this is not the path of a folder", "write it out, as in /srv/repo: ~ and ${…} are not expanded")
		}
	}
	c.Env = map[string]Value{}
	for _, field := range l.Fields(n.Get("env")) {
		if !variableName.MatchString(field.Key.Text) {
			l.Fail(field.Key, "this is not the name of an environment variable", "use letters, digits and _")
		}
		c.Env[field.Key.Text] = l.value(field.Value, field.Key.Text)
	}
}

func (l *loader) mcpSessions(c *Connector, n *node) {
	c.SharedSession = strictyaml.OneOf(&l.Reader, n.Get("session"), "delegation", "shared") == "shared"
	limit, idle := n.Get("max_sessions"), n.Get("session_idle")
	if c.SharedSession {
		l.forbid(cmp.Or(limit, idle), "a shared session is the only one, and is never ended for being idle", "remove this, or session: shared")
		return
	}
	// A process costs far more than a session over HTTP.
	usual := 256
	if n.Get("command") != nil {
		usual = 32
	}
	c.MaxSessions = cmp.Or(l.Int(limit, 1, 4096), usual)
	c.SessionIdle = cmp.Or(strictyaml.Read(&l.Reader, idle, parsePositiveDuration), 30*time.Minute)
}

func (l *loader) mcpOperation(a *Action, n *node) {
	if a.Operation = n.Text; strings.TrimSpace(n.Text) == "" {
		l.Fail(n, "the operation is empty", "write the tool's name")
	}
}

const slackURL = "https://slack.com/api"

// service reads the settings of a service that has a usual address, and one credential under the given key.
func (l *loader) service(c *Connector, n *node, usual, key string) {
	c.URL, c.Token = Value{Literal: usual}, l.secret(l.Require(n, key))
	if n.Get("url") != nil {
		c.URL = l.url(n.Get("url"), "http", "https")
		c.URL.Literal = strings.TrimRight(c.URL.Literal, "/")
	}
	c.Insecure = l.insecure(n, c.URL, true)
}

func (l *loader) slackConnector(c *Connector, n *node) { l.service(c, n, slackURL, "token") }

// The length keeps the text, once escaped, under the 40,000 characters at which Slack cuts it.
const postSchema = `{"type": "object", "required": ["channel", "text"], "additionalProperties": false, "properties": {
	"channel": {"type": "string", "pattern": "^#?[^\\s\\x00-\\x1f,;:@/<>\"#]+$", "description": "One channel, as #name or its id."},
	"text": {"type": "string", "minLength": 1, "maxLength": 8000, "description": "Plain text. Markup and mentions are shown as typed."}}}`

func (l *loader) slackOperation(a *Action, n *node) {
	a.Operation = strictyaml.OneOf(&l.Reader, n, "post")
	a.Description, a.Schema, a.hasBuiltInRisk = "Post a message to a Slack channel.", jsontext.Value(postSchema), true
	a.Risks, a.destinationParameter = []action.Risk{action.ExternalSend}, "channel"
	a.summary = l.builtinExpression(n, `"Post in " + params.channel`)
}

func (l *loader) stripeConnector(c *Connector, n *node) {
	l.service(c, n, "https://api.stripe.com", "key")
	// Stripe may forget a key after a day, but after an unknown outcome the connector looks for the refund before it makes one.
	c.Deduplicates = maxDuration
}

const (
	paymentProperty = `"payment": {"type": "string", "pattern": "^(pi|ch|py)_\\w+$", "description": "The id of a payment intent or a charge."}`
	paymentSchema   = `{"type": "object", "required": ["payment"], "additionalProperties": false, "properties": {` + paymentProperty + `}}`
	refundSchema    = `{"type": "object", "required": ["payment", "amount", "currency"], "additionalProperties": false, "properties": {` + paymentProperty + `,
	"amount": {"type": "integer", "minimum": 1, "description": "In the currency's smallest unit as Stripe counts it, such as cents."},
	"currency": {"type": "string", "pattern": "^[A-Za-z]{3}$", "description": "The payment's currency, such as usd."}}}`
)

func (l *loader) stripeOperation(a *Action, n *node) {
	a.Operation, a.hasBuiltInRisk = strictyaml.OneOf(&l.Reader, n, "refund", "payment"), true
	if a.Operation != "refund" {
		a.Description, a.Schema = "Look up a Stripe payment, and how much of it can still be refunded.", jsontext.Value(paymentSchema)
		a.Risks, a.summary = []action.Risk{action.Read}, l.builtinExpression(n, `"Look up " + params.payment`)
		return
	}
	a.Description, a.Schema = "Refund some or all of a Stripe payment.", jsontext.Value(refundSchema)
	a.Risks, a.Floor = []action.Risk{action.Spend}, []action.Floor{action.FloorMoney}
	a.summary = l.builtinExpression(n, `"Refund " + params.payment`)
	a.cost = &cost{amount: l.builtinExpression(n, "params.amount"), currency: l.builtinExpression(n, "params.currency"), minor: true, stripe: true}
	l.lookUpPayment(a, n)
}

// stripeDecimals gives the decimals of Stripe's smallest unit, which is not always ISO 4217's, and the step in which
// it takes amounts, in millionths.
func stripeDecimals(currency string) (decimals int, step action.Amount, err error) {
	const whole, hundredth = 1_000_000, 10_000
	switch {
	case currency == "UGX":
		return 0, 0, errors.New("an amount of UGX has two meanings in Stripe's own documents: refund it in Stripe's dashboard")
	case currency == "ISK":
		return 2, whole, nil
	case slices.Contains(strings.Fields("BIF CLP DJF GNF JPY KMF KRW MGA PYG RWF VND VUV XAF XOF XPF"), currency):
		return 0, whole, nil
	case slices.Contains(strings.Fields("BHD JOD KWD OMR TND"), currency):
		return 3, hundredth, nil
	default:
		return 2, hundredth, nil
	}
}
