package sqldb

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// maxLogBytes is the size at which SQLite's log is copied into the file and begun again. Doing that seldom writes
	// each hot page once, not many times.
	maxLogBytes = 32 << 20
	// maxPagesUnderLock is how many pages a checkpoint may have left to copy when it takes the writing connection.
	maxPagesUnderLock = 4000
	// readerTimeout is how long a checkpoint waits for this node's long reads, and how long it pauses after a failure.
	readerTimeout = 2 * time.Second
	// restartTries is how often a checkpoint waits 50 ms for short reads. People's changes run in between.
	restartTries = 4
)

var errLogInUse = errors.New("a long read, such as a backup, keeps the database's log from being emptied")

// noteLogSize is for after a commit. SQLite cuts the log's file back to maxLogBytes when it begins the log again.
func (db *sqlite) noteLogSize() {
	if log, err := os.Stat(db.path + "-wal"); err == nil && log.Size() > maxLogBytes {
		select {
		case db.logFull <- struct{}{}:
		default:
		}
	}
}

// keepLogShort takes the place of SQLite's own checkpoints. Those run inside a commit, and never begin the log again
// while reads overlap.
func (db *sqlite) keepLogShort(ctx context.Context) {
	for {
		select {
		case <-db.logFull:
		case <-ctx.Done():
			return
		}
		err := db.checkpoint(ctx, "RESTART", restartTries)
		if errors.Is(err, errLogInUse) {
			err = db.checkpointBetweenLongReads(ctx)
		}
		// Commits during the checkpoint need no second one. After a failure, which a write would report, the next commit asks again.
		select {
		case <-db.logFull:
		default:
		}
		if err != nil {
			select {
			case <-time.After(readerTimeout):
			case <-ctx.Done():
			}
		}
	}
}

// checkpointBetweenLongReads lets the long reads that are under way end, and has new ones wait.
func (db *sqlite) checkpointBetweenLongReads(ctx context.Context) error {
	waiting, cancel := context.WithTimeout(ctx, readerTimeout)
	defer cancel()
	for _, share := range []*semaphore.Weighted{db.shared.longForOthers, db.shared.longForAgents} {
		if err := share.Acquire(waiting, db.shared.longReads); err != nil {
			return err
		}
		defer share.Release(db.shared.longReads)
	}
	return db.checkpoint(ctx, "RESTART", restartTries)
}

// Purge empties the log, whose older pages hold what has been zeroed in the newer ones.
func (db *sqlite) Purge(ctx context.Context) error {
	return db.checkpoint(context.WithoutCancel(ctx), "TRUNCATE", 1)
}

// checkpoint copies the log into the file. Most of that happens while everyone writes, then while only people do.
func (db *sqlite) checkpoint(ctx context.Context, mode string, tries int) error {
	db.checkpointing.Lock()
	defer db.checkpointing.Unlock()
	if _, err := db.copyLog(ctx); err != nil {
		return err
	}
	if err := db.shared.writes.Acquire(ctx, 1); err != nil {
		return err
	}
	defer db.shared.writes.Release(1)
	for range tries {
		left, err := db.copyLog(ctx)
		if err != nil {
			return err
		} else if left > maxPagesUnderLock {
			return errLogInUse
		}
		if err := db.finishCheckpoint(context.WithoutCancel(ctx), mode); !errors.Is(err, errLogInUse) {
			return err
		}
	}
	return errLogInUse
}

// copyLog copies as much as readers allow, on a connection of its own, and returns how many pages are left.
func (db *sqlite) copyLog(ctx context.Context) (left int, err error) {
	var busy, pages, moved int
	err = db.writers.QueryRowContext(context.WithoutCancel(ctx), `PRAGMA wal_checkpoint(PASSIVE)`).Scan(&busy, &pages, &moved)
	return pages - moved, err
}

func (db *sqlite) finishCheckpoint(ctx context.Context, mode string) (err error) {
	db.writing <- struct{}{}
	defer func() { <-db.writing }()
	// Every write waits while this waits for readers, so it gives up soon.
	if _, err := db.conn.ExecContext(ctx, `PRAGMA busy_timeout(50)`); err != nil {
		return err
	}
	defer func() {
		_, failure := db.conn.ExecContext(ctx, `PRAGMA `+sqliteBusyTimeout)
		err = errors.Join(err, failure)
	}()
	var busy, pages, moved int
	if err := db.conn.QueryRowContext(ctx, `PRAGMA wal_checkpoint(`+mode+`)`).Scan(&busy, &pages, &moved); err != nil || busy == 0 {
		return err
	}
	return errLogInUse
}
