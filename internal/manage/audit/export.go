package audit

import (
	"bufio"
	"context"
	"encoding/csv"
	"encoding/hex"
	"errors"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/countersign-gate/countersign/internal/base/capacity"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/base/safetext"
	"github.com/countersign-gate/countersign/internal/record/store"
	"github.com/countersign-gate/countersign/internal/record/trail"
)

// CSV is the format for spreadsheets. The default is JSON Lines, which can be verified.
const CSV = "csv"

// walkBytes estimates the rows that a walk through the trail holds at a time.
const walkBytes = 256 << 10

// ExportQuery says what to export. The zero value is the whole trail, without payloads.
type ExportQuery struct {
	From     time.Time `query:"from" doc:"Start at the first row at or after this time."`
	To       time.Time `query:"to" doc:"End at the last row before this time."`
	Payloads bool      `query:"payloads" doc:"Add each row's payload as payload_body, with sensitive values masked."`
	Format   string    `query:"format" enum:"jsonl,csv"`
}

// MediaType is that of the export.
func (q ExportQuery) MediaType() string {
	if q.Format == CSV {
		return "text/csv; charset=utf-8"
	}
	return "application/jsonl"
}

// Export returns a function that writes an unbroken run of rows, as the trail is now. A member gets only the rows in
// their reach, which are no chain.
func (s *Service) Export(ctx context.Context, caller identity.Caller, q ExportQuery) (func(io.Writer) error, error) {
	view, err := s.Store.ReadAs(ctx, caller)
	if err != nil {
		return nil, err
	}
	if err := capacity.Load(ctx, walkBytes); err != nil {
		return nil, err
	}
	first, last, err := view.Span(q.From, q.To)
	return func(w io.Writer) (failure error) {
		out := bufio.NewWriterSize(w, 64<<10)
		write := func(row store.TrailRow, payload string) error {
			text := line(row)
			if payload != "" {
				text = trail.WithPayload(text, payload)
			}
			_, err := out.Write(append(text, '\n'))
			return err
		}
		if q.Format == CSV {
			write = csvWriter(out, q.Payloads)
		}
		err := view.WalkTrail(first, last, func(row store.TrailRow) bool {
			defer view.MemoryScope()()
			var payload string
			if q.Payloads && row.TraceID != "" {
				payload, failure = payloadAt(view, row.Seq)
			}
			if failure == nil {
				failure = write(row, payload)
			}
			return failure == nil
		})
		if err = errors.Join(err, failure); err != nil {
			return err
		}
		return out.Flush()
	}, err
}

func payloadAt(view *store.Reader, seq int64) (string, error) {
	evidence, err := view.Evidence(seq)
	if err != nil || evidence.Payload == "" {
		return "", err
	}
	return visiblePayload(view, evidence)
}

// visiblePayload returns the text of a payload that may leave the server. One with a parameter that was marked sensitive
// only after it was recorded has no masked form that its row has a digest of, and is withheld.
func visiblePayload(view *store.Reader, e store.Evidence) (string, error) {
	if holds, err := view.HoldsAddress(e); holds || err != nil {
		return "", err
	}
	current, err := view.Policy()
	if err != nil {
		return "", err
	}
	if enough, err := view.MaskedEnough(e, current.File); !enough {
		return "", err
	}
	if e.Row.Masked != "" {
		return e.Masked, nil
	}
	return e.Payload, nil
}

// formulaStart matches where a spreadsheet could see a formula begin: at the start of a cell, or after a semicolon, at
// which some split whatever the quotes say.
var formulaStart = regexp.MustCompile(`(^|;)([\s"]*[=+\-@＝＋－＠])`)

func csvWriter(out *bufio.Writer, payloads bool) func(store.TrailRow, string) error {
	columns := strings.Fields("seq at event actor trace_id action agent delegation decision enforced reason state version subject details hash")
	if payloads {
		columns = append(columns, "payload_body")
	}
	// Excel reads a file as UTF-8 only if it starts with a byte order mark.
	_, _ = out.WriteString("\ufeff" + strings.Join(columns, ",") + "\r\n")
	table := csv.NewWriter(out)
	table.UseCRLF = true
	return func(stored store.TrailRow, payload string) error {
		var row trail.Row
		if err := json.Unmarshal(stored.Body, &row); err != nil {
			return err
		}
		var details []string
		for _, name := range slices.Sorted(maps.Keys(row.Details)) {
			details = append(details, name+": "+row.Details[name])
		}
		version := strings.TrimPrefix(strconv.Itoa(row.Version), "0")
		cells := []string{strconv.FormatInt(row.Seq, 10), row.At, row.Event, row.Actor, row.TraceID, row.Action, row.Agent, row.Delegation,
			row.Decision, row.Enforced, row.Reason, row.State, version, row.Subject, strings.Join(details, " | "), hex.EncodeToString(stored.Hash), payload}
		for i, cell := range cells {
			cells[i] = formulaStart.ReplaceAllString(safetext.Escape(cell), "$1'$2")
		}
		// The table writes straight into out, which the caller flushes.
		return table.Write(cells[:len(columns)])
	}
}
