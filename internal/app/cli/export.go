package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/countersign-gate/countersign/internal/base/plaintext"
	"github.com/countersign-gate/countersign/internal/base/safetext"
	"github.com/countersign-gate/countersign/internal/manage/audit"
)

func (a *app) exportTrail() *cobra.Command {
	var q audit.ExportQuery
	cmd := remote(asPerson, "export [FILE]", "Write the trail to a new file or stdout", func(ctx context.Context, c *client, args []string) error {
		ctx, release := interruptible(ctx)
		defer release()
		export, err := c.download(ctx, q)
		if err != nil {
			return err
		}
		defer func() { _ = export.Close() }()
		if len(args) == 0 || args[0] == "-" {
			return a.printLines(export)
		}
		advice := "Check it anywhere with `" + safetext.Shell("countersign", "trail", "verify", args[0])
		switch {
		case q.Format == audit.CSV:
			advice = "It is for reading: only JSON Lines can be verified."
		case !q.From.IsZero():
			advice += " --partial`."
		default:
			advice += "`."
		}
		return a.save(args[0], export, advice)
	})
	flags := cmd.Flags()
	flags.Var(timeValue{&q.From, ago}, "from", "start at this time, or this long ago")
	flags.Var(timeValue{&q.To, ago}, "to", "end before this time, or this long ago")
	flags.BoolVar(&q.Payloads, "payloads", false, "add parameters, context, results and notes, with sensitive values masked")
	flags.StringVar(&q.Format, "format", "jsonl", "the `FORMAT`, jsonl or csv")
	return cmd
}

func (a *app) printLines(text io.Reader) error {
	for lines := bufio.NewReader(plaintext.Reader(text)); a.stdout.err == nil; {
		line, err := lines.ReadString('\n')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		a.stdout.linef("%s", strings.TrimRight(line, "\r\n"))
	}
	return nil
}

// save writes evidence to a file that does not exist yet, whole or not at all.
func (a *app) save(path string, content io.Reader, advice string) error {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s exists, and may be evidence: name a new file", path)
	}
	if err := writeWhole(path, func(w io.Writer) error {
		_, err := io.Copy(w, content)
		return err
	}); err != nil {
		return err
	}
	return a.showf(map[string]string{"file": path}, "Wrote %s. %s", path, advice)
}

// download opens an export.
func (c *client) download(ctx context.Context, q audit.ExportQuery) (io.ReadCloser, error) {
	query := url.Values{"from": {timeParameter(q.From)}, "to": {timeParameter(q.To)}, "payloads": {strconv.FormatBool(q.Payloads)}, "format": {q.Format}}
	maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
	export := to("GET /v1/trail/export")
	export.path += "?" + query.Encode()
	reply, err := c.send(ctx, export, nil, nil)
	if err != nil {
		return nil, err
	}
	if kind := reply.Header.Get("Content-Type"); kind != q.MediaType() {
		return nil, errors.Join(c.stranger("an export of type "+kind), reply.Body.Close())
	}
	return &wholeLines{ReadCloser: reply.Body, last: '\n', cutOff: func(err error) error { return c.unanswered(export, err) }}, nil
}

// wholeLines fails a download that stops early, since a chain that does still verifies.
type wholeLines struct {
	io.ReadCloser
	last   byte
	cutOff func(error) error
}

func (w *wholeLines) Read(into []byte) (int, error) {
	n, err := w.ReadCloser.Read(into)
	if n > 0 {
		w.last = into[n-1]
	}
	switch {
	case err == nil, errors.Is(err, io.EOF) && w.last == '\n':
		return n, err
	case errors.Is(err, io.EOF):
		return n, w.cutOff(io.ErrUnexpectedEOF)
	default:
		return n, w.cutOff(err)
	}
}
