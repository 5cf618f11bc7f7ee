package capacity

import (
	"context"
	"crypto/sha256"
	"sync"
)

// maxKnown is how many credentials are remembered as having worked.
const maxKnown = 20_000

// credentials keeps a flood of wrong keys from delaying the right ones at the database.
type credentials struct {
	slots *Pool
	mu    sync.Mutex
	known map[[sha256.Size]byte]bool
}

// CheckCredential runs check, which looks a secret up. One that did not work last time queues with the others from its
// address. Only check decides whether it works.
func CheckCredential(ctx context.Context, secret string, check func() (works bool, err error)) error {
	c := callOf(ctx)
	if c == nil {
		_, err := check()
		return err
	}
	all, hash := &c.node.credentials, sha256.Sum256([]byte(secret))
	all.mu.Lock()
	known := all.known[hash]
	all.mu.Unlock()
	if !known {
		source := Source(ctx)
		if err := all.slots.Acquire(ctx, source, 1); err != nil {
			return err
		}
		defer all.slots.Release(source, 1)
	}
	works, err := check()
	if err != nil || works == known {
		return err
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	if !works {
		delete(all.known, hash)
		return nil
	}
	for other := range all.known {
		if len(all.known) < maxKnown {
			break
		}
		delete(all.known, other)
	}
	all.known[hash] = true
	return nil
}
