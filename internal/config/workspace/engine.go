package workspace

import (
	"cmp"
	"time"

	"github.com/countersign-gate/countersign/internal/config/strictyaml"
)

// Engine is an external policy engine, which can only tighten a verdict.
type Engine struct {
	// URL is that of an OPA data document.
	URL Value
	// Insecure lets a URL that is a secret use plain http:// beyond loopback.
	Insecure bool
	Timeout  time.Duration
}

func (l *loader) engine(n *node) {
	if !l.Object(n, "type", "url", "insecure", "timeout") {
		return
	}
	strictyaml.OneOf(&l.Reader, l.Require(n, "type"), "opa")
	l.file.Engine = &Engine{
		URL:     l.url(l.Require(n, "url"), "http", "https"),
		Timeout: cmp.Or(strictyaml.Read(&l.Reader, n.Get("timeout"), parsePositiveDuration), time.Second),
	}
	address := l.file.Engine.URL
	l.file.Engine.Insecure = l.insecure(n, address, CredentialsIn("", address.Literal) != nil)
}
