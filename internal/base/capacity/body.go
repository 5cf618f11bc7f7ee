package capacity

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/countersign-gate/countersign/internal/base/fault"
)

// stepBytes is how much of a body or a reply renews its deadline.
const stepBytes = 64 << 10

// body is a request's body, which reserves its memory before it is read and must keep arriving.
type body struct {
	io.ReadCloser
	ctx        context.Context
	call       *call
	controller *http.ResponseController
	// length is -1 if the request does not give it. counted is the length that memory has been reserved for.
	length, read, counted int64
	// renewAt is how much must have been read for the deadline to be renewed.
	renewAt int64
	done    bool
}

func newBody(c *call, w http.ResponseWriter, r *http.Request) *body {
	b := &body{ReadCloser: r.Body, ctx: r.Context(), call: c, controller: http.NewResponseController(w), length: r.ContentLength}
	// The server itself reads what a handler leaves unread.
	b.renew()
	return b
}

func (b *body) renew() {
	b.renewAt = b.read + stepBytes
	// The server lifts the deadline when the body ends. It fails only on a closed connection.
	_ = b.controller.SetReadDeadline(time.Now().Add(b.call.node.stall))
}

func (b *body) Read(p []byte) (int, error) {
	if b.done {
		return 0, io.EOF
	}
	if err := b.reserveMemory(); err != nil {
		return 0, err
	}
	if b.length < 0 && b.counted > b.read {
		p = p[:min(int64(len(p)), b.counted-b.read)]
	}
	return b.receive(p)
}

func (b *body) receive(p []byte) (int, error) {
	if b.read >= b.renewAt {
		b.renew()
	}
	n, err := b.ReadCloser.Read(p)
	b.read, b.done = b.read+int64(n), errors.Is(err, io.EOF)
	return n, err
}

func (b *body) reserveMemory() error {
	c, length := b.call, b.length
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.kind == c.node.anonymous && b.read < smallBodyBytes:
		// A form may say at its start whose it is.
		return nil
	case length < 0 && b.read < smallBodyBytes:
		length = smallBodyBytes
	case length < 0:
		length = (b.read>>20 + 1) << 20
	}
	if length <= b.counted {
		return nil
	}
	err := c.grow(b.ctx, min(length-b.counted, 1<<30)*bodyFactor)
	if err == nil {
		b.counted = length
	}
	if c.pool != nil || err != nil {
		// The wait for memory must not count against the sender's deadline.
		b.renew()
	}
	return err
}

// ReadBody reads a whole body of at most so many bytes, or says why not.
func ReadBody(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, error) {
	var (
		text bytes.Buffer
		err  error = &http.MaxBytesError{Limit: limit}
	)
	counted, _ := r.Body.(*body)
	if r.ContentLength <= limit {
		// The buffer is made only once its memory is reserved.
		if err = nil; counted != nil {
			err = counted.reserveMemory()
			text.Grow(int(min(counted.counted, max(r.ContentLength, 0))) + bytes.MinRead)
		}
		if err == nil {
			_, err = text.ReadFrom(http.MaxBytesReader(w, r.Body, limit))
		}
	}
	if err == nil {
		return text.Bytes(), nil
	}
	refusal, refused := errors.AsType[*fault.Error](err)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		refusal = fault.New(fault.TooLarge, "the body is larger than %d MiB: send less in one call", limit>>20)
	} else if !refused {
		return nil, fault.New(fault.Invalid, "the body did not arrive whole, or came too slowly: send it again")
	}
	// Many clients look at no reply until they have sent everything.
	for discard := make([]byte, 4<<10); counted != nil && !counted.done && counted.read <= limit; {
		if _, err := counted.receive(discard); err != nil {
			break
		}
	}
	return nil, refusal
}
