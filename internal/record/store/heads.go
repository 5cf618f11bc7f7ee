package store

import (
	"context"
	"strings"
	"time"

	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
	"github.com/countersign-gate/countersign/internal/record/trail"
)

const (
	// eraSetting names the key and the stretch of time, between restores, under which heads are signed.
	eraSetting = "era"
	// announceEvery is how often webhooks are told of a head, at most.
	announceEvery = time.Minute
)

// Era returns the database's era, or "" if it has never been signed.
func (s *Store) Era(ctx context.Context) (string, error) { return s.setting(ctx, eraSetting) }

// BeginFirstEra sets the era, unless another node has.
func (s *Store) BeginFirstEra(ctx context.Context, era string) error {
	return s.setOnce(ctx, eraSetting, era)
}

// BeginEra records in every trail that its heads are signed under a new origin from here on.
func (s *Store) BeginEra(ctx context.Context, era string) error {
	workspaces, err := s.Workspaces(ctx)
	if err != nil {
		return err
	}
	for _, id := range workspaces {
		if err := s.Write(ctx, id, func(tx *Tx) error {
			return tx.record(trail.Row{Event: "trail.origin_started", Actor: identity.Operator, Subject: era})
		}); err != nil {
			return err
		}
	}
	return s.setSetting(ctx, eraSetting, era)
}

// SignedHead is the latest head that any node has signed for a workspace. It is a copy to hand out: nothing trusts it.
type SignedHead struct {
	Workspace string
	// Rows is the length of the trail, of which the head covers Size.
	Rows, Size int64
	// Text is the signed note, and Key its verifier key. They are empty if there is no head yet.
	Origin, Text, Key string
	// AnnounceDue says that webhooks have not been told of it, and may be now.
	AnnounceDue bool
	// Stopped says that a [SigningStopped] insight stands.
	Stopped bool

	announcedAt   time.Time
	announcedSize int64
}

const selectHeads = `SELECT w.id, w.head_seq, COALESCE(h.size, 0), COALESCE(h.origin, ''), COALESCE(h.note, ''), COALESCE(h.verifier, ''),
	COALESCE(h.announced_size, 0), h.announced_at, EXISTS (SELECT 1 FROM insights WHERE workspace = w.id AND kind = '` + string(SigningStopped) + `')
	FROM workspaces w LEFT JOIN heads h ON h.workspace = w.id WHERE w.version > 0`

func scanHead(now time.Time) func(sqldb.Row, *SignedHead) error {
	return func(row sqldb.Row, h *SignedHead) error {
		err := row.Scan(&h.Workspace, &h.Rows, &h.Size, &h.Origin, &h.Text, &h.Key, &h.announcedSize, asTime{&h.announcedAt}, &h.Stopped)
		h.AnnounceDue = h.announcedSize != h.Size && h.mayAnnounce(now)
		return err
	}
}

// Behind reports whether the head leaves out any of the first rows, or is of another era.
func (h SignedHead) Behind(rows int64, era string) bool {
	return h.Size < rows || h.Size > h.Rows || !strings.HasSuffix(h.Origin, "/"+era)
}

// Contradiction is the insight for a trail that does not go on from what is known of it outside the database.
func Contradiction() Insight {
	return Insight{Kind: TrailContradicted,
		Message: "The trail in the database is not the one that this server knew. It was put back to an earlier time, or tampered with."}
}

func (h SignedHead) mayAnnounce(now time.Time) bool {
	return now.Sub(h.announcedAt).Abs() >= announceEvery
}

// SignedHeads returns every workspace's.
func (s *Store) SignedHeads(ctx context.Context) ([]SignedHead, error) {
	return selectAll(ctx, s.db, scanHead(s.Now()), selectHeads)
}

// SignedHead returns the workspace's.
func (r *Reader) SignedHead() (SignedHead, error) {
	head, _, err := selectOne(r.ctx, r.q, scanHead(r.Now), selectHeads+` AND w.id = ?`, r.Workspace)
	return head, err
}

// PublishHead stores a head unless a later one is there, and tells the webhooks if it is time.
func (tx *Tx) PublishHead(head SignedHead) error {
	stored, err := tx.SignedHead()
	if err != nil || stored.Origin == head.Origin && stored.Size > head.Size && stored.Size <= stored.Rows {
		return err
	}
	if stored.Stopped {
		if err := tx.resolve(SigningStopped, ""); err != nil {
			return err
		}
	}
	if stored.announcedSize != head.Size && stored.mayAnnounce(tx.Now) {
		stored.announcedAt, stored.announcedSize = tx.Now, head.Size
		if err := tx.notifyWebhooks(workspace.TrailHead, NoticeData{Head: head.Text}); err != nil {
			return err
		}
	}
	return tx.exec(`INSERT INTO heads (workspace, origin, size, note, verifier, announced_size, announced_at) VALUES (?, ?, ?, ?, ?, ?, ?)
		ON CONFLICT (workspace) DO UPDATE SET origin = excluded.origin, size = excluded.size, note = excluded.note,
		verifier = excluded.verifier, announced_size = excluded.announced_size, announced_at = excluded.announced_at`,
		tx.Workspace, head.Origin, head.Size, head.Text, head.Key, stored.announcedSize, micros(stored.announcedAt))
}
