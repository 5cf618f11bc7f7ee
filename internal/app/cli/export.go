package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/countersign-gate/countersign/internal/app/apiclient"
	"github.com/countersign-gate/countersign/internal/base/plaintext"
	"github.com/countersign-gate/countersign/internal/base/safetext"
	"github.com/countersign-gate/countersign/internal/manage/audit"
)

func (a *app) exportTrail() *cobra.Command {
	var q audit.ExportQuery
	cmd := remote(asPerson, "export [FILE]", "Write the trail to a new file or stdout", func(ctx context.Context, c *apiclient.Client, args []string) error {
		ctx, release := interruptible(ctx)
		defer release()
		export, err := c.Export(ctx, q)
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
	if err := writeAtomically(path, func(w io.Writer) error {
		_, err := io.Copy(w, content)
		return err
	}); err != nil {
		return err
	}
	return a.showf(map[string]string{"file": path}, "Wrote %s. %s", path, advice)
}
