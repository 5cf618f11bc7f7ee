package audit

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/countersign-gate/countersign/internal/base/capacity"
	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/record/store"
	"github.com/countersign-gate/countersign/internal/record/trail"
)

const (
	// signingWait is how long a caller waits for the head to catch up with the trail, looking every signingPoll.
	signingWait = 3 * time.Second
	signingPoll = 25 * time.Millisecond
	// blockLevel is the height of the subtrees whose roots are cached: 1,024 rows each.
	blockLevel = 10
)

// Head returns a signed head that covers all that was committed before the call, or says why there is none.
func (s *Service) Head(ctx context.Context, caller identity.Caller) (store.SignedHead, error) {
	head, stale, err := s.awaitHead(ctx, caller)
	switch refusal := s.refusal(head.Workspace); {
	case err != nil:
		return head, err
	case fault.Is(refusal, fault.Conflict), stale && (refusal != nil || head.Stopped):
		return head, fault.New(fault.Conflict, "signing has stopped, and the last head is of row %d: %v", head.Size, cmp.Or(refusal, errSeeInsight))
	case stale:
		return head, errUnsigned
	}
	return head, nil
}

var errSeeInsight = errors.New("`countersign insights` says why")

func (s *Service) refusal(workspace string) error {
	if s.Refusal == nil {
		return nil
	}
	return s.Refusal(workspace)
}

// LatestHead is [Service.Head], but gives the last head if signing has stopped.
func (s *Service) LatestHead(ctx context.Context, caller identity.Caller) (store.SignedHead, error) {
	head, _, err := s.awaitHead(ctx, caller)
	if err == nil && head.Text == "" {
		return head, errUnsigned
	}
	return head, err
}

func (s *Service) awaitHead(ctx context.Context, caller identity.Caller) (head store.SignedHead, stale bool, err error) {
	view, err := s.Store.ReadAs(ctx, caller)
	if err != nil {
		return head, false, err
	}
	era, err := s.Store.Era(ctx)
	if err != nil {
		return head, false, err
	}
	head, err = view.SignedHead()
	rows := head.Rows
	for waited := time.Duration(0); err == nil && head.Behind(rows, era) && waited < signingWait; waited += signingPoll {
		select {
		case <-time.After(signingPoll):
			head, err = view.SignedHead()
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return head, head.Behind(rows, era), err
}

// checkSigning says that signing has stopped, if it has. A node that cannot sign may leave that to another.
func (s *Service) checkSigning(ctx context.Context, caller identity.Caller) (problem string, err error) {
	if s.refusal(caller.Principal().Workspace) == nil {
		return "", nil
	}
	if _, err = s.Head(ctx, caller); fault.Is(err, fault.Conflict) {
		return err.Error(), nil
	}
	return "", err
}

var errUnsigned = fault.New(fault.Unavailable, "the latest rows have not been signed: try again, and if this lasts, see the server's log").After(time.Second)

// Receipt proves one action's rows against the signed head, and reveals no other.
func (s *Service) Receipt(ctx context.Context, caller identity.Caller, id string) (trail.Receipt, error) {
	receipt := trail.Receipt{Format: trail.ReceiptFormat, TraceID: id}
	view, err := s.Store.ReadAs(ctx, caller)
	if err != nil {
		return receipt, err
	}
	if err := capacity.Load(ctx, walkBytes); err != nil {
		return receipt, err
	}
	a, err := view.Action(id)
	if err != nil {
		return receipt, err
	}
	story, err := view.Story(a)
	if err != nil {
		return receipt, err
	}
	head, err := s.LatestHead(ctx, caller)
	if err != nil {
		return receipt, err
	}
	receipt.Head = head.Text
	hashes := &subtrees{view: view.Unrestricted(), origin: head.Origin, blocks: &s.blocks}
	for _, e := range story {
		if e.Seq > head.Size {
			return receipt, errUnsigned
		}
		proof, err := tlog.ProveRecord(head.Size, e.Seq-1, hashes)
		if err != nil {
			return receipt, err
		}
		proven := trail.ProvenRow{Row: e.Body}
		for _, hash := range proof {
			proven.Proof = append(proven.Proof, hash.String())
		}
		if proven.Payload, err = visiblePayload(view, e); err != nil {
			return receipt, err
		}
		if e.Row.Decision != "" && proven.Payload == "" {
			// Earlier content would pass for that which replaced it.
			for i := range receipt.Rows {
				if story[i].Row.Decision != "" {
					receipt.Rows[i].Payload = ""
				}
			}
		}
		receipt.Rows = append(receipt.Rows, proven)
	}
	opened, err := trail.OpenHead([]byte(head.Text), []byte(head.Key))
	if err == nil {
		_, err = receipt.Check(opened)
	}
	if err != nil {
		// The cached roots may be of rows that are repaired later.
		s.blocks.Clear()
		return trail.Receipt{}, fault.New(fault.Conflict, "the trail does not agree with its signed head, so verify it: %v", err)
	}
	return receipt, nil
}

// subtrees works out the tree's inner hashes from the rows. The first receipt after a start reads the whole trail, and
// later ones only its newest rows.
type subtrees struct {
	view   *store.Reader
	origin string
	blocks *sync.Map // blockKey → tlog.Hash
}

type blockKey struct {
	origin string
	n      int64
}

func (t *subtrees) ReadHashes(indexes []int64) (hashes []tlog.Hash, err error) {
	hashes = make([]tlog.Hash, len(indexes))
	for i := 0; i < len(indexes) && err == nil; i++ {
		hashes[i], err = t.root(tlog.SplitStoredHashIndex(indexes[i]))
	}
	return hashes, err
}

func (t *subtrees) root(level int, n int64) (tlog.Hash, error) {
	if level > blockLevel {
		left, err := t.root(level-1, 2*n)
		if err != nil {
			return left, err
		}
		right, err := t.root(level-1, 2*n+1)
		return tlog.NodeHash(left, right), err
	}
	if known, ok := t.blocks.Load(blockKey{t.origin, n}); ok && level == blockLevel {
		return known.(tlog.Hash), nil
	}
	var tree trail.Tree
	if err := t.view.WalkTrail(n<<level+1, (n+1)<<level, func(row store.TrailRow) bool {
		tree.Append(row.Hash)
		return true
	}); err != nil {
		return tlog.Hash{}, err
	}
	if tree.Size != 1<<level {
		return tlog.Hash{}, fault.New(fault.Conflict, "rows are missing from the trail after row %d, so verify it", n<<level)
	}
	if level == blockLevel {
		t.blocks.Store(blockKey{t.origin, n}, tree.Root())
	}
	return tree.Root(), nil
}
