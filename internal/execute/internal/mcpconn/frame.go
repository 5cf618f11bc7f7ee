package mcpconn

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/time/rate"

	"github.com/countersign-gate/countersign/internal/execute/internal/connector"
)

const (
	// An outline has the members of a message and of its result, with what is deeper or longer left empty.
	outlineDepth       = 2
	outlineStringBytes = 1 << 10
	maxOutlineBytes    = 64 << 10

	// throttleRate is how many bytes a second are read of what answers no request. A message counts for messageCost more.
	throttleRate = 16 << 20
	messageCost  = 8 << 10
)

var errUnreadable = errors.New("it is nested too deeply, or is not valid JSON")

// throttle slows a server that keeps sending unrequested data, which would otherwise take a whole processor.
type throttle struct{ limiter *rate.Limiter }

func newThrottle() throttle { return throttle{rate.NewLimiter(throttleRate, 4*throttleRate)} }

func (n throttle) count(bytes int) {
	time.Sleep(n.limiter.ReserveN(time.Now(), min(bytes, n.limiter.Burst())).Delay())
}

// frame gathers one message in bounded memory. Of a large one it keeps an outline, which still says which call it answers
// and whether that worked, wherever in the message those members are. Close it, or the message that it gives.
type frame struct {
	throttle throttle
	whole    connector.Spool
	outline  *outline
}

func (f *frame) Write(p []byte) (int, error) {
	if f.outline == nil && f.whole.Len()+len(p) > connector.SmallReply {
		f.skim()
	}
	if f.outline != nil {
		f.outline.add(p)
	}
	if f.whole.Len() > connector.MaxReplyBytes {
		f.throttle.count(len(p))
	}
	return f.whole.Write(p)
}

func (f *frame) skim() {
	f.outline = &outline{}
	f.outline.add(f.whole.Small())
}

// message reports false for what is not JSON-RPC, such as a banner on stdout.
func (f *frame) message() (m message, ok bool) {
	if f.outline == nil {
		if json.Unmarshal(f.whole.Small(), &m, lenient) == nil {
			return m, true
		}
		f.skim()
	}
	m = message{frame: f}
	err := json.Unmarshal(f.outline.data, &m, lenient)
	return m, err == nil
}

// discard is for a message that answers no request.
func (f *frame) discard() {
	f.whole.Close()
	f.throttle.count(min(f.whole.Len(), connector.MaxReplyBytes) + messageCost)
}

// load returns all of a message of which there may only be an outline. Where it cannot, the outline says why.
func (m message) load(ctx context.Context, hold *connector.Hold) message {
	if m.frame == nil {
		return m
	}
	defer m.close()
	data, err := m.frame.whole.Load(ctx, hold)
	if err == nil {
		var whole message
		if json.Unmarshal(data, &whole, lenient) == nil {
			return whole
		}
		err = errUnreadable
	}
	// What was left out may have said that the call failed.
	if m.unkept = err; m.frame.outline.cut {
		m.Result = nil
	}
	return m
}

func (m message) close() {
	if m.frame != nil {
		m.frame.whole.Close()
	}
}

// outline skims a message.
type outline struct {
	data []byte
	// cut says that a member had so many members of its own that it was left empty, and skipping that it is being read.
	cut, skipping bool

	depth             int
	inString, escaped bool
	// stringBytes counts the current string, whose text starts in data at stringStart. The current member's starts at memberStart.
	stringStart, stringBytes, memberStart int
}

func (o *outline) add(p []byte) {
	for _, b := range p {
		keep := o.keeps()
		switch {
		case o.inString && (o.escaped || b != '"'):
			o.escaped = !o.escaped && b == '\\'
			if o.stringBytes++; keep && o.stringBytes > outlineStringBytes {
				o.data, keep = o.data[:min(o.stringStart, len(o.data))], false
			}
		case b == '"':
			o.inString, o.stringStart, o.stringBytes = !o.inString, len(o.data)+1, 0
		case b == '{' || b == '[':
			if o.depth++; o.depth == outlineDepth {
				o.memberStart = len(o.data) + 1
			}
		case b == '}' || b == ']':
			o.depth--
			o.skipping = o.skipping && o.depth >= outlineDepth
			keep = o.keeps()
		case b == ' ' || b == '\t' || b == '\r' || b == '\n':
			keep = keep && len(o.data) > 0 && o.data[len(o.data)-1] != ' '
			b = ' '
		}
		if keep && o.depth >= outlineDepth && len(o.data) >= maxOutlineBytes/2 && o.memberStart <= len(o.data) {
			o.data, o.cut, o.skipping = o.data[:o.memberStart], true, true
		} else if keep && len(o.data) < maxOutlineBytes {
			o.data = append(o.data, b)
		}
	}
}

func (o *outline) keeps() bool { return o.depth <= outlineDepth && !o.skipping }

// readLine passes on a line in pieces, without its ending, however long it is. The first piece is the whole line or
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
