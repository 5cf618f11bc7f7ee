package store

import (
	"context"
	"strconv"
	"time"
)

// Ping reports whether the database works. After a failed commit it tries a write, since a full disk can still be read.
func (s *Store) Ping(ctx context.Context) error {
	if !s.writeFailed.Load() {
		_, err := s.Workspaces(ctx)
		return err
	}
	err := s.setSetting(ctx, "probe", strconv.FormatInt(time.Now().UnixNano(), 10))
	s.writeFailed.Store(err != nil)
	return err
}

// Backlog is how much is waiting, in all workspaces.
type Backlog struct {
	OpenRequests, Queued, Executing, DeadLetter int
	// UnsignedRows are beyond their signed heads, and SigningStopped counts the workspaces whose heads no longer follow.
	UnsignedRows, SigningStopped int
	OldestRequest                time.Time
}

// Backlog counts what is waiting.
func (s *Store) Backlog(ctx context.Context) (Backlog, error) {
	backlog, _, err := selectOne(ctx, s.db, func(row scanner) (b Backlog, err error) {
		err = row.Scan(&b.OpenRequests, asTime{&b.OldestRequest}, &b.Queued, &b.Executing, &b.DeadLetter, &b.UnsignedRows, &b.SigningStopped)
		return b, err
	}, `SELECT (SELECT COUNT(*) FROM requests WHERE settled_at = 0), (SELECT MIN(opened_at) FROM requests WHERE settled_at = 0),
		(SELECT COUNT(*) FROM actions WHERE state = 'queued'), (SELECT COUNT(*) FROM actions WHERE state = 'executing'),
		(SELECT COUNT(*) FROM actions WHERE dead_letter),
		(SELECT CAST(COALESCE(SUM(ABS(w.head_seq - COALESCE(h.size, 0))), 0) AS BIGINT) FROM workspaces w LEFT JOIN heads h ON h.workspace = w.id),
		(SELECT COUNT(*) FROM workspaces w WHERE EXISTS (SELECT 1 FROM insights WHERE workspace = w.id AND kind = ?))`, string(SigningStopped))
	return backlog, err
}
