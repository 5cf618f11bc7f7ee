package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/countersign-gate/countersign/internal/audit"
	"github.com/countersign-gate/countersign/internal/trail"
	"github.com/countersign-gate/countersign/internal/visible"
)

func (a *app) trail() *cobra.Command {
	return group("trail", "Read, export and verify the record of what happened", a.listTrail(), a.exportTrail(), a.verifyTrail())
}

func (a *app) listTrail() *cobra.Command {
	var (
		traceID, event, agent, decision string
		from, until                     time.Time
		limit                           uint32
	)
	cmd := remote(asPerson, "list", "List the latest rows, oldest first", func(ctx context.Context, c *client, _ []string) error {
		query := url.Values{
			"newest_first": {"true"}, "trace_id": {traceID}, "event": {event}, "agent": {agent}, "decision": {decision},
			"from": {timeParameter(from)}, "to": {timeParameter(until)},
		}
		maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
		// One row to spare tells whether there are more.
		most := int(limit)
		if limit > 0 {
			most++
		}
		rows, err := list[jsontext.Value](ctx, c, "/v1/trail", query, most)
		if err != nil {
			return err
		}
		if limit > 0 && len(rows) > int(limit) {
			rows = rows[:limit]
			a.stderr.linef("Earlier rows are left out: --limit 0 lists them all.")
		}
		slices.Reverse(rows)
		return showTable(a, rows, "No row matches.", "SEQ\tAT\tEVENT\tACTOR\tTRACE ID\tABOUT", describeRow)
	})
	flags := cmd.Flags()
	flags.StringVar(&traceID, "trace-id", "", "only the rows of the action with this `TRACE_ID`")
	flags.StringVar(&event, "event", "", "only this `EVENT`, such as verdict")
	flags.StringVar(&agent, "agent", "", "only the agent `NAME`")
	flags.StringVar(&decision, "decision", "", "only this `VERDICT`: permit, hold or deny")
	flags.Var(timeValue{&from, ago}, "from", "only rows since this time, or this long ago")
	flags.Var(timeValue{&until, ago}, "to", "only rows before this time, or this long ago")
	flags.Uint32Var(&limit, "limit", 50, "at most `N` rows; 0 for all")
	return cmd
}

func timeParameter(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Format(time.RFC3339Nano)
}

func describeRow(text jsontext.Value) []string {
	var row trail.Row
	if json.Unmarshal(text, &row) != nil {
		return []string{"", "", "", "", "", string(text)}
	}
	about := []string{row.Decision, row.Reason, row.State, row.Action, row.Subject}
	for _, name := range slices.Sorted(maps.Keys(row.Details)) {
		about = append(about, name+"="+visible.Shell(row.Details[name]))
	}
	if row.TraceID == "" {
		about = append(about, row.Agent, row.Delegation)
		if row.Version > 0 {
			about = append(about, "version="+strconv.Itoa(row.Version))
		}
	}
	about = slices.DeleteFunc(about, func(word string) bool { return word == "" })
	return []string{strconv.FormatInt(row.Seq, 10), row.At, row.Event, row.Actor, row.TraceID, strings.Join(about, " ")}
}

func (a *app) exportTrail() *cobra.Command {
	return remote(asPerson, "export [FILE]", "Write the whole trail as JSON Lines, to a new file or stdout", func(ctx context.Context, c *client, args []string) error {
		if len(args) == 0 || args[0] == "-" {
			_, err := download(ctx, c, func(row []byte) error {
				a.stdout.linef("%s", row)
				return a.stdout.err
			})
			return err
		}
		written := struct {
			File string `json:"file"`
			Rows int64  `json:"rows"`
		}{File: args[0]}
		if _, err := os.Lstat(written.File); err == nil {
			return fmt.Errorf("%s exists, and an earlier export may be evidence: name a new file", written.File)
		}
		ctx, release := interruptible(ctx)
		defer release()
		if err := writeWhole(written.File, func(w io.Writer) (err error) {
			out := bufio.NewWriter(w)
			written.Rows, err = download(ctx, c, func(row []byte) error {
				_, err := fmt.Fprintf(out, "%s\n", row)
				return err
			})
			return cmp.Or(err, out.Flush())
		}); err != nil {
			return err
		}
		return a.showf(written, "Wrote %s to %s. Check it anywhere with `%s`.",
			count(written.Rows, "row"), written.File, visible.Shell("countersign", "trail", "verify", written.File))
	})
}

// download hands over each row of the export. A chain that stops early still verifies, so that must be an error here.
func download(ctx context.Context, c *client, take func(row []byte) error) (rows int64, err error) {
	export := to("GET /v1/trail/export")
	reply, err := c.send(ctx, export, nil, nil)
	if err != nil {
		return 0, err
	}
	defer func() { _ = reply.Body.Close() }()
	if kind := reply.Header.Get("Content-Type"); !strings.HasPrefix(kind, "application/jsonl") {
		return 0, c.stranger("an export of type " + kind)
	}
	for lines := bufio.NewReader(reply.Body); ; rows++ {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) && len(line) == 0 && rows > 0 {
			return rows, nil
		} else if err != nil {
			return rows, c.unanswered(export, err)
		}
		if err := take(line[:len(line)-1]); err != nil {
			return rows, err
		}
	}
}

func (a *app) verifyTrail() *cobra.Command {
	return command("verify [FILE]", "Verify an export (- for stdin) with no server, or else the server's trail", func(ctx context.Context, args []string) error {
		result, err := a.verification(ctx, args)
		if err != nil {
			return err
		}
		return answer(result.OK, a.show(result, func(p *printer) {
			switch {
			case result.OK:
				p.linef("The trail verifies: %s.", count(result.Rows, "row"))
			case result.BrokenAt != nil:
				p.linef("The trail is broken at row %d, after %s that verified.", *result.BrokenAt, count(result.Rows, "row"))
			default:
				p.linef("The trail does not verify.")
			}
			p.field("Problem", result.Problem)
			p.field("Not checked", result.NotChecked)
		}))
	})
}

func (a *app) verification(ctx context.Context, args []string) (audit.Verification, error) {
	if len(args) == 0 {
		c, err := asPerson()
		if err != nil {
			return audit.Verification{}, err
		}
		return call[audit.Verification](ctx, c, to("GET /v1/trail/verify"), nil)
	}
	export, err := a.open(args[0])
	if err != nil {
		return audit.Verification{}, err
	}
	defer func() { _ = export.Close() }()
	report, err := trail.Verify(export)
	return audit.Verification{Report: report, NotChecked: audit.NotChecked}, unreadable(err)
}
