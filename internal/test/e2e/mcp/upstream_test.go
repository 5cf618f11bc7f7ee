package mcp_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/app/server"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

const (
	image      = `{"type":"image","data":"iVBORw0KGgo=","mimeType":"image/png","x-new":[1.10]},{"type":"text","text":"<a> & \u00e9"}`
	structured = `"structuredContent":{"z":9007199254740993,"a":1e2}`
	// richResult has its members in order, so that the protocol's own can be added to it as text.
	richResult = `{"_meta":{"up/n":18446744073709551615},"content":[` + image + `],"novel":{"b":1,"a":2},` + structured + `}`
)

func TestAnUpstreamsResultPassesUnchanged(t *testing.T) {
	inBothGenerations(t, func(t *testing.T, version string) {
		up := newUpstream(t, richResult)
		w := start(t, brief, up.file(t))
		c := client{Agent: w.Owner.Delegate("trusted"), version: version}
		want := richResult
		if version == modern {
			want = Edit(t, want, structured, `"resultType":"complete",`+structured)
		}
		Equal(t, "directly", c.finish("up_look", `{}`).raw, want)

		id := c.call("up_sign", `{"n":9007199254740993}`).Meta.TraceID
		w.Owner.Get("/v1/requests/"+id).Want(http.StatusOK, "9007199254740993")
		w.Owner.Approve(id)
		Equal(t, "after a hold", c.wait(id).raw, want)
		Contains(t, up.received(), `{"n":9007199254740993}`)
		if c.tasks = true; version == modern {
			c.task("tasks/get", id).Want(http.StatusOK, `"result":`+want)
		}
		c.tasks = false

		up.answer(`{"content":[` + image + `],"isError":true,` + structured + `}`)
		Contains(t, c.finish("up_look", `{}`).raw, `{"content":[`+image+`],"isError":true,`, structured)

		up.answer(`{"content":[],"structuredContent":[1]}`)
		Equal(t, "a list", string(c.finish("up_look", `{}`).Structured), map[string]string{legacy: `{"result":[1]}`, modern: `[1]`}[version])
	})
}

// BenchmarkPermittedRead takes turns at calling an upstream directly and through /mcp, and reports the medians.
func BenchmarkPermittedRead(b *testing.B) {
	server.TuneGC()
	up := newUpstream(b, `{"content":[{"type":"text","text":"`+strings.Repeat("x", 200)+`"}]}`)
	w := start(b, long, up.file(b))
	agent := w.Owner.Delegate("trusted")
	timed := func(c client, tool string) time.Duration {
		started := time.Now()
		reply := c.send("tools/call", tool, calling(tool, `{"path":"a"}`))
		took := time.Since(started)
		reply.Want(http.StatusOK, "xxx")
		return took
	}
	var direct, through []time.Duration
	for b.Loop() {
		direct = append(direct, timed(client{Agent: agent.At(up.url), version: legacy}, "look"))
		through = append(through, timed(client{Agent: agent, version: legacy}, "up_look"))
	}
	median := func(times []time.Duration) float64 {
		slices.Sort(times)
		return times[len(times)/2].Seconds() * 1000
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(direct), "direct-ms")
	b.ReportMetric(median(through), "through-ms")
	b.ReportMetric(median(through)-median(direct), "added-ms")
}
