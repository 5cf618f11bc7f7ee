package api_test

import (
	"strings"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestAStoppedAgentCanStoreLittleAndWorksOnceItMay(t *testing.T) {
	t.Parallel()
	w := Start(t, File)
	agent, other := w.Owner.Delegate("trusted"), w.Owner.Delegate("buyer")
	agent.Send("", "earlier", "notes.create", `{}`).Want(200, "succeeded")
	w.Owner.Post("/v1/campaigns", `{"name":"kill_switch"}`).Want(200)
	large, stored := `{"text":"`+strings.Repeat("x", 1_000_000)+`"}`, 0
	for stored < 40 && agent.Send("", "k", "notes.create", large).Status == 200 {
		stored++
	}
	Equal(t, "megabytes stored", stored, 34)
	refused := agent.Send("", "k", "notes.create", `{}`).Want(429, "denied proposals", "32 MiB", "kill_switch")
	Equal(t, "Retry-After", refused.Header.Get("Retry-After"), "1")
	agent.Send("", "earlier", "notes.create", `{}`).Want(200, `"replayed":true`)
	other.Send("", "k", "notes.create", `{}`).Want(200, "denied")

	w.Clock.Advance(3 * time.Minute)
	agent.Send("", "k", "notes.create", large).Want(200, "denied")
	agent.Send("", "k", "notes.create", `{}`).Want(429)
	w.Owner.Do("DELETE", "/v1/campaigns/"+action.KillSwitch, "").Want(204)
	agent.Send("", "k", "notes.create", large).Want(200, "succeeded")
}
