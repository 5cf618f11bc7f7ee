package connector

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"sync"

	"golang.org/x/sync/semaphore"
)

// MaxReplyBytes leaves room for a protocol's envelope around the largest result.
const MaxReplyBytes = MaxResultBytes + 64<<10

// unspooled bounds the replies that stay in memory because the temporary folder cannot be written.
var unspooled = semaphore.NewWeighted(64 << 20)

var errSpoolFull = errors.New("too many large replies arrived at once, and the server's temporary folder cannot be written")

// Spool takes a reply as fast as it comes, in little memory: a large one goes to a temporary file. That is encrypted
// with a key that is never stored, since the reply has yet to be scrubbed. The zero Spool is empty. Close it.
type Spool struct {
	file   *os.File
	block  cipher.Block
	stream cipher.Stream
	inFile int
	named  bool
	// pending follows what is in the file. charged is how much of it counts against [unspooled].
	pending      []byte
	charged      int64
	size, growth int
	err          error
}

// Write never fails. What goes wrong is reported by [Spool.Load].
func (s *Spool) Write(p []byte) (int, error) {
	if s.size += len(p); s.size > MaxReplyBytes && s.err == nil {
		s.fail(ErrTooLarge)
	}
	if s.err != nil {
		return len(p), nil
	}
	s.pending, s.growth = append(s.pending, p...), s.growth+growthInQuotes(p)
	if len(s.pending) > SmallReply && (s.charged > 0 || !s.flush()) {
		more := int64(len(s.pending)) - s.charged
		if unspooled.TryAcquire(more) {
			s.charged += more
		} else {
			s.fail(errSpoolFull)
		}
	}
	return len(p), nil
}

// growthInQuotes is how much longer a text would be as a JSON string, at least.
func growthInQuotes(text []byte) (growth int) {
	for _, b := range text {
		if b < '\b' || b > '\r' && b < ' ' {
			growth += len(`u0000`)
		}
	}
	return growth
}

var copyBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// Fill writes all that a reader has.
func (s *Spool) Fill(from io.Reader) error {
	buffer := copyBuffers.Get().(*[32 << 10]byte)
	defer copyBuffers.Put(buffer)
	_, err := io.CopyBuffer(s, from, buffer[:])
	return err
}

func (s *Spool) fail(err error) {
	s.Close()
	s.err = err
}

// flush moves what is pending to the file, and reports whether it could.
func (s *Spool) flush() bool {
	if s.file == nil {
		file, err := os.CreateTemp("", "countersign-reply-")
		if err != nil {
			return false
		}
		// Where an open file can be removed, not even a crash leaves it behind.
		s.named = os.Remove(file.Name()) != nil
		key := make([]byte, 32)
		_, _ = rand.Read(key)
		s.block, _ = aes.NewCipher(key)
		s.file, s.stream = file, s.newStream()
	}
	if _, err := (cipher.StreamWriter{S: s.stream, W: s.file}).Write(s.pending); err != nil {
		return false
	}
	s.inFile, s.pending = s.inFile+len(s.pending), s.pending[:0]
	return true
}

func (s *Spool) newStream() cipher.Stream { return cipher.NewCTR(s.block, make([]byte, aes.BlockSize)) }

// Len is how many bytes were written.
func (s *Spool) Len() int { return s.size }

// Small returns a reply of at most [SmallReply] bytes, which needs no [Hold].
func (s *Spool) Small() []byte { return s.pending }

// Load waits until the hold has memory for the reply, and returns it.
func (s *Spool) Load(ctx context.Context, hold *Hold) ([]byte, error) {
	if s.err != nil {
		return nil, s.err
	}
	if err := hold.acquire(ctx, s.size+s.growth); err != nil || s.inFile == 0 {
		return s.pending, err
	}
	reply := make([]byte, s.inFile, s.size)
	if _, err := io.ReadFull(io.NewSectionReader(s.file, 0, int64(s.inFile)), reply); err != nil {
		return nil, errors.New("it could not be read back from the server's temporary folder")
	}
	s.newStream().XORKeyStream(reply, reply)
	return append(reply, s.pending...), nil
}

// Close deletes the file. Doing so twice is harmless.
func (s *Spool) Close() {
	if s.file != nil {
		if _ = s.file.Close(); s.named {
			_ = os.Remove(s.file.Name())
		}
	}
	if s.charged > 0 {
		unspooled.Release(s.charged)
	}
	s.file, s.pending, s.charged = nil, nil, 0
}
