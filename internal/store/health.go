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
	OldestRequest                               time.Time
}

// Backlog counts what is waiting.
func (s *Store) Backlog(ctx context.Context) (Backlog, error) {
	backlog, _, err := selectOne(ctx, s.db, func(row scanner) (b Backlog, err error) {
		err = row.Scan(&b.OpenRequests, asTime{&b.OldestRequest}, &b.Queued, &b.Executing, &b.DeadLetter)
		return b, err
	}, `SELECT (SELECT COUNT(*) FROM requests WHERE settled_at = 0), (SELECT MIN(opened_at) FROM requests WHERE settled_at = 0),
		(SELECT COUNT(*) FROM actions WHERE state = 'queued'), (SELECT COUNT(*) FROM actions WHERE state = 'executing'),
		(SELECT COUNT(*) FROM actions WHERE dead_letter)`)
	return backlog, err
}
