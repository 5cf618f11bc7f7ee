package trail

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

// Tree is the RFC 6962 tree over a chain's row hashes. It keeps only the roots of its complete subtrees, largest first.
type Tree struct {
	Size  int64       `json:"size"`
	Peaks []tlog.Hash `json:"peaks"`
}

// Append adds a row's hash as the next leaf.
func (t *Tree) Append(rowHash []byte) {
	node := tlog.RecordHash(rowHash)
	for size := t.Size; size&1 == 1; size >>= 1 {
		last := len(t.Peaks) - 1
		node, t.Peaks = tlog.NodeHash(t.Peaks[last], node), t.Peaks[:last]
	}
	t.Size, t.Peaks = t.Size+1, append(t.Peaks, node)
}

// Root returns the hash of a tree that is not empty.
func (t *Tree) Root() tlog.Hash {
	root := t.Peaks[len(t.Peaks)-1]
	for i := len(t.Peaks) - 2; i >= 0; i-- {
		root = tlog.NodeHash(t.Peaks[i], root)
	}
	return root
}

// Head is a C2SP checkpoint: the claim that the first Size rows of a trail have this root.
type Head struct {
	Origin string
	Size   int64
	Root   tlog.Hash
}

// Text returns the three lines that are signed.
func (h Head) Text() string {
	return fmt.Sprintf("%s\n%d\n%s\n", h.Origin, h.Size, h.Root)
}

// ErrNotSigned says that a head was not signed by the key, or has been changed since.
var ErrNotSigned = errors.New("the head is not signed by this key: one of the two was changed, or they belong to different trails")

// OpenHead checks a signed head against a verifier key, both as people save them.
func OpenHead(signed, key []byte) (Head, error) {
	verifier, err := note.NewVerifier(normaliseSaved(key))
	if err != nil {
		return Head{}, errors.New("this is not a verifier key: give the file that `countersign trail key` wrote")
	}
	opened, err := note.Open([]byte(normaliseSaved(signed)+"\n"), note.VerifierList(verifier))
	_, unknown := errors.AsType[*note.UnverifiedNoteError](err)
	if _, invalid := errors.AsType[*note.InvalidSignatureError](err); unknown || invalid {
		return Head{}, ErrNotSigned
	} else if err != nil {
		return Head{}, errors.New("this is not a signed head: give the file that `countersign trail head` wrote")
	}
	lines := append(strings.Split(opened.Text, "\n"), "", "")
	size, sizeErr := strconv.ParseInt(lines[1], 10, 64)
	root, rootErr := tlog.ParseHash(lines[2])
	if lines[0] != verifier.Name() || sizeErr != nil || size < 1 || rootErr != nil {
		return Head{}, errors.New("the signed text is not a checkpoint of this key's origin")
	}
	return Head{lines[0], size, root}, nil
}

func normaliseSaved(text []byte) string {
	return strings.ReplaceAll(string(trimLine(text)), "\r\n", "\n")
}
