package connector

import (
	"context"

	"golang.org/x/sync/semaphore"
)

const (
	// SmallReply is the size up to which a reply waits for nothing.
	SmallReply = 64 << 10
	// replyMemory is how many bytes of larger replies a node works on at once. Each is copied about ten times on its way
	// to the database.
	replyMemory = 12 << 20
)

// Memory is a node's allowance for replies. A reply takes its part only once it has arrived, and all at once, so a slow
// one holds none and no two wait for each other.
type Memory struct{ bytes *semaphore.Weighted }

// NewMemory makes the allowance.
func NewMemory() *Memory { return &Memory{semaphore.NewWeighted(replyMemory)} }

// Share is one agent's access to the allowance, at one connector. Only one of its replies waits at a time, so shares alternate.
type Share struct {
	memory *Memory
	queue  *semaphore.Weighted
}

// Share returns a new share.
func (m *Memory) Share() *Share { return &Share{m, semaphore.NewWeighted(1)} }

// Hold is what one caller has of the allowance. A nil Hold, which is what a nil Share gives, is not limited.
type Hold struct {
	share *Share
	bytes int64
	// Waiting, if it is set, is called when a reply has to wait for memory.
	Waiting func()
}

// Hold returns a hold on nothing yet.
func (s *Share) Hold() *Hold {
	if s == nil {
		return nil
	}
	return &Hold{share: s}
}

// acquire waits for memory for a reply, in place of the one before.
func (h *Hold) acquire(ctx context.Context, bytes int) error {
	if h.Release(); h == nil || bytes <= SmallReply {
		return nil
	}
	if h.Waiting != nil {
		h.Waiting()
	}
	if err := h.share.queue.Acquire(ctx, 1); err != nil {
		return err
	}
	defer h.share.queue.Release(1)
	wanted := int64(min(bytes, MaxReplyBytes))
	err := h.share.memory.bytes.Acquire(ctx, wanted)
	if err == nil {
		h.bytes = wanted
	}
	return err
}

// Release frees what the last reply took.
func (h *Hold) Release() {
	if h != nil && h.bytes > 0 {
		h.share.memory.bytes.Release(h.bytes)
		h.bytes = 0
	}
}
