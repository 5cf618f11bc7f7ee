package signer

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json"

	"github.com/countersign-gate/countersign/internal/record/store"
)

// markBytes is the size of a mark's file. It is overwritten in place, and a disk writes so much whole or not at all.
const markBytes = 256

// mark is the last point of one timeline that anything outside the database has relied on.
type mark struct {
	store.Point
	// Called says that a service has been called to change something in this timeline.
	Called bool `json:"called"`
}

// markFile is where a node keeps one workspace's mark.
type markFile struct {
	// Waiting for a file's lock takes a thread, so the node's goroutines queue here first.
	mu       sync.Mutex
	path     string
	timeline int64
}

func (f folder) markPath(workspace, lineage string, timeline int64) string {
	return f.path(workspace, lineage, strconv.FormatInt(timeline, 10), "mark")
}

// readMark gives the zero mark, which every workspace has passed, if there is none.
func readMark(path string) (m mark) {
	text, err := os.ReadFile(path)
	if err != nil || json.Unmarshal(text, &m) != nil {
		return mark{}
	}
	return m
}

// marks returns a workspace's mark in each of its timelines.
func (f folder) marks(workspace, lineage string) (marks []mark) {
	for _, timeline := range f.namesBetween(url.PathEscape(workspace)+"."+lineage+".", ".mark") {
		marks = append(marks, readMark(f.path(workspace, lineage, timeline, "mark")))
	}
	return marks
}

// Mark is [store.ExternalLog.Mark]. Heads are signed a moment after their rows, and a mark closes that gap.
//
// A folder that cannot be written holds nothing up, and [Signer.Sign] reports it.
func (sg *Signer) Mark(ctx context.Context, workspace string, p store.Point, calling bool) error {
	stored, _ := sg.marking.LoadOrStore(workspace, new(markFile))
	file := stored.(*markFile)
	file.mu.Lock()
	defer file.mu.Unlock()
	if file.path == "" || file.timeline != p.Timeline {
		lineage, err := sg.store.Read(ctx, workspace).Lineage()
		if err != nil {
			return err
		}
		file.path, file.timeline = sg.folder.markPath(workspace, lineage, p.Timeline), p.Timeline
	}
	path := file.path
	unlock, lockErr := sg.folder.lock(path)
	if lockErr == nil {
		defer unlock()
	}
	last := readMark(path)
	now, err := sg.store.Expect(ctx, workspace, last.Point, p)
	switch {
	case err != nil:
		return err
	case now.Timeline != p.Timeline:
		return store.ErrWentBack
	case lockErr != nil:
		sg.markFailure.Store(&lockErr)
	case last.Revision < p.Revision || calling && !last.Called:
		// Marking the latest point saves a write for those who are waiting.
		sg.markFailure.Store(new(sg.folder.writeMark(path, mark{now, calling || last.Called}, last == mark{})))
	}
	return nil
}

func (f folder) writeMark(path string, m mark, first bool) error {
	text, err := json.Marshal(m)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|writeThrough, 0o600)
	if err != nil {
		return err
	}
	if _, err = fmt.Fprintf(file, "%-*s", markBytes, text); first {
		syncFolder(string(f))
	}
	return errors.Join(err, file.Close())
}
