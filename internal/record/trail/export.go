package trail

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/plaintext"
)

// Verify checks a JSON Lines export, or one that jq has spread over indented lines. It stops at the first bad row. An
// error means that the export could not be read, and says nothing about the chain.
func Verify(r io.Reader) (Report, error) { return new(Verifier).Read(r) }

// Read is [Verify] for a verifier that has been given a head, or is partial.
func (v *Verifier) Read(r io.Reader) (Report, error) {
	source := &errorRecordingReader{Reader: plaintext.Reader(r)}
	lines := bufio.NewScanner(source)
	lines.Buffer(make([]byte, 64<<10), maxLineBytes)
	for lines.Scan() {
		row := trimLine(lines.Bytes())
		if string(row) == "{" {
			row = indentedRow(lines)
		}
		if !v.Exported(row) {
			break
		}
	}
	if source.err != nil {
		return Report{}, fmt.Errorf("reading the export after row %d: %w", v.rows, source.err)
	}
	if lines.Err() != nil {
		v.fail(fmt.Sprintf("it is longer than the %d MiB that a line can have", maxLineBytes>>20))
	}
	return v.Report(), nil
}

// indentedRow gathers the rest of an object whose opening brace stood on a line of its own. No string spans lines, so
// a brace at either end of one is structure.
func indentedRow(lines *bufio.Scanner) []byte {
	row := []byte("{")
	for depth := 1; depth > 0 && len(row) < maxLineBytes && lines.Scan(); {
		line := trimLine(lines.Bytes())
		if bytes.HasPrefix(line, []byte("}")) {
			depth--
		}
		if bytes.HasSuffix(line, []byte("{")) {
			depth++
		}
		row = append(append(row, '\n'), line...)
	}
	return row
}

// errorRecordingReader keeps a failed read from being reported as a broken chain, though it leaves half a line behind.
type errorRecordingReader struct {
	io.Reader
	err error
}

func (w *errorRecordingReader) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		w.err = err
	}
	return n, err
}

// payloadMember is what an export may add to a row beside its hash: the payload's exact text.
const payloadMember = "payload_body"

// WithPayload adds a payload to an exported line.
func WithPayload(line []byte, text string) []byte {
	line = append(line[:len(line)-1:len(line)-1], `,"`+payloadMember+`":`...)
	line, _ = jsontext.AppendQuote(line, text)
	return append(line, '}')
}

// withoutPayload checks the payload that a line carries, if any, and returns the line without it.
func withoutPayload(line []byte) ([]byte, error) {
	if !bytes.Contains(line, []byte(`"`+payloadMember+`"`)) {
		return line, nil
	}
	var (
		members map[string]jsontext.Value
		row     Row
		text    string
	)
	if json.Unmarshal(line, &members) != nil || members[payloadMember] == nil {
		return line, nil
	}
	if json.Unmarshal(line, &row) != nil || json.Unmarshal(members[payloadMember], &text) != nil || !row.Covers(text) {
		return nil, errors.New("its payload does not match its digest: one of them was changed")
	}
	if err := row.CheckDigest(text); err != nil {
		return nil, err
	}
	delete(members, payloadMember)
	return json.Marshal(members)
}
