package mcpconn

import (
	"bufio"
	"bytes"
	"errors"

	"github.com/go-json-experiment/json"

	"github.com/countersign-gate/countersign/internal/dispatch/internal/connector"
)

const (
	// maxFrameBytes leaves room for the envelope around the largest result.
	maxFrameBytes = connector.MaxResultBytes + 64<<10
	// An outline has the members of a message and of its result, with what is deeper or longer left empty.
	outlineDepth       = 2
	outlineStringBytes = 1 << 10
)

// frame gathers one message in bounded memory. Of a message that is too large it keeps an outline, which still says
// which call it answers and whether that worked, wherever in the message those members stand.
type frame struct {
	data    []byte
	skimmed bool

	depth             int
	inString, escaped bool
	// stringBytes counts the current string, whose text starts in data at stringStart.
	stringStart, stringBytes int
}

func (f *frame) Write(p []byte) (int, error) {
	if !f.skimmed && len(f.data)+len(p) > maxFrameBytes {
		whole := f.data
		f.data, f.skimmed = nil, true
		f.skim(whole)
	}
	if f.skimmed {
		f.skim(p)
	} else {
		f.data = append(f.data, p...)
	}
	return len(p), nil
}

func (f *frame) skim(p []byte) {
	for _, b := range p {
		keep := f.depth <= outlineDepth
		switch {
		case f.inString && (f.escaped || b != '"'):
			f.escaped = !f.escaped && b == '\\'
			if f.stringBytes++; keep && f.stringBytes > outlineStringBytes {
				f.data, keep = f.data[:min(f.stringStart, len(f.data))], false
			}
		case b == '"':
			f.inString, f.stringStart, f.stringBytes = !f.inString, len(f.data)+1, 0
		case b == '{' || b == '[':
			f.depth++
		case b == '}' || b == ']':
			f.depth--
			keep = f.depth <= outlineDepth
		}
		if keep && len(f.data) < maxFrameBytes {
			f.data = append(f.data, b)
		}
	}
}

// message reports false for what is not JSON-RPC, such as a banner on stdout.
func (f *frame) message() (message, bool) {
	m := message{skimmed: f.skimmed}
	err := json.Unmarshal(f.data, &m, lenient)
	return m, err == nil
}

// readLine hands over a line in pieces, without its ending, however long it is. The first piece is the whole line or
// a full buffer.
func readLine(r *bufio.Reader, piece func([]byte)) error {
	for {
		data, err := r.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			piece(data)
			continue
		}
		piece(bytes.TrimRight(data, "\r\n"))
		return err
	}
}
