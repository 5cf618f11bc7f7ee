package signer

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"

	"github.com/go-json-experiment/json"
	"github.com/gofrs/flock"

	"github.com/countersign-gate/countersign/internal/record/store"
	"github.com/countersign-gate/countersign/internal/record/trail"
)

// NoteErasures adds a line for each erasure to the workspace's file, and returns once they are on disk.
func (sg *Signer) NoteErasures(workspace string, erasures []store.Erasure) (err error) {
	if len(erasures) == 0 {
		return nil
	}
	var lines []byte
	for _, erasure := range erasures {
		line, err := json.Marshal(erasure)
		if err != nil {
			return err
		}
		// The line end comes first, so that a line which a crash cut short spoils no other.
		lines = append(append(lines, '\n'), line...)
	}
	path := sg.folder.path(workspace, "erased")
	unlock, err := sg.folder.lock(path)
	if err != nil {
		return err
	}
	defer unlock()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(lines)
	syncFolder(string(sg.folder))
	return errors.Join(err, file.Sync(), file.Close())
}

// lock locks one of the folder's files against the other goroutines and nodes that share it.
func (f folder) lock(path string) (unlock func(), err error) {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	return func() { _ = lock.Close() }, nil
}

// erasures reads a workspace's notes. A line that was cut short belongs to an erasure that was never committed.
func (f folder) erasures(workspace string) iter.Seq2[store.Erasure, error] {
	return func(yield func(store.Erasure, error) bool) {
		file, err := os.Open(f.path(workspace, "erased"))
		if errors.Is(err, fs.ErrNotExist) {
			return
		} else if err == nil {
			defer func() { _ = file.Close() }()
			lines := bufio.NewScanner(file)
			for lines.Scan() {
				var erasure store.Erasure
				if json.Unmarshal(lines.Bytes(), &erasure) == nil && !yield(erasure, nil) {
					return
				}
			}
			err = lines.Err()
		}
		if err != nil {
			yield(store.Erasure{}, fmt.Errorf("cannot read which erasures to make again: %w", err))
		}
	}
}

// appendErasure adds the erasure that a stored row records, if it is one.
func appendErasure(erasures []store.Erasure, stored store.TrailRow) []store.Erasure {
	var row trail.Row
	if bytes.Contains(stored.Body, []byte(`erased"`)) && json.Unmarshal(stored.Body, &row) == nil {
		if erasure, is := store.ErasureIn(row); is {
			return append(erasures, erasure)
		}
	}
	return erasures
}
