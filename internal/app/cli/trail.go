package cli

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/countersign-gate/countersign/internal/app/apiclient"
	"github.com/countersign-gate/countersign/internal/base/safetext"
	"github.com/countersign-gate/countersign/internal/record/trail"
)

func (a *app) trail() *cobra.Command {
	return group("trail", "Read, export and verify the record of what happened", a.listTrail(), a.exportTrail(), a.verifyTrail(),
		a.signedText("head", "Print or save the signed head"), a.signedText("key", "Print or save the verifier key"), a.receipt(), a.eraseAction(), a.rekey())
}

func (a *app) listTrail() *cobra.Command {
	var (
		traceID, event, agent, decision, enforced string
		from, until                               time.Time
		limit                                     uint32
	)
	cmd := remote(asPerson, "list", "List the latest rows, oldest first", func(ctx context.Context, c *apiclient.Client, _ []string) error {
		query := url.Values{
			"newest_first": {"true"}, "trace_id": {traceID}, "event": {event}, "agent": {agent}, "decision": {decision}, "enforced": {enforced},
			"from": {apiclient.TimeParameter(from)}, "to": {apiclient.TimeParameter(until)},
		}
		// One row to spare tells whether there are more.
		most := int(limit)
		if limit > 0 {
			most++
		}
		rows, err := apiclient.List[jsontext.Value](ctx, c, "/v1/trail", query, most)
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
	flags.StringVar(&decision, "decision", "", "only rows where all the rules, shadowed ones too, gave this `VERDICT`: permit, hold or deny")
	flags.StringVar(&enforced, "enforced", "", "only proposals that were given this `VERDICT` in effect: permit, hold or deny")
	flags.Var(timeValue{&from, ago}, "from", "only rows since this time, or this long ago")
	flags.Var(timeValue{&until, ago}, "to", "only rows before this time, or this long ago")
	flags.Uint32Var(&limit, "limit", 50, "at most `N` rows; 0 for all")
	return cmd
}

func describeRow(text jsontext.Value) []string {
	var row trail.Row
	if json.Unmarshal(text, &row) != nil {
		return []string{"", "", "", "", "", string(text)}
	}
	about := []string{row.Decision, row.Reason, row.State, row.Action, row.Subject}
	if row.Enforced != row.Decision {
		about = append(about, "enforced="+row.Enforced)
	}
	for _, name := range slices.Sorted(maps.Keys(row.Details)) {
		about = append(about, name+"="+safetext.Shell(row.Details[name]))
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
