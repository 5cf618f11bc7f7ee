package store

import (
	"context"

	"github.com/countersign-gate/countersign/internal/record/sqldb"
)

// Node names this opening of the database. A server that restarts is another node.
func (s *Store) Node() string { return s.node }

// Exclusive reports whether no other node can be running, as on SQLite, whose file a server locks.
func (s *Store) Exclusive() bool { return s.db.Embedded() }

// Alone reports whether no other node is running on the database.
func (s *Store) Alone(ctx context.Context) (bool, error) { return s.db.Alone(ctx) }

// Heartbeat shows other nodes that this one is running.
func (s *Store) Heartbeat(ctx context.Context) error {
	return s.execAlone(ctx, `INSERT INTO nodes (id, beat) VALUES (?, 1) ON CONFLICT (id) DO UPDATE SET beat = nodes.beat + 1`, s.node)
}

// Heartbeats returns the count of each other node that has beaten, or has a session.
func (s *Store) Heartbeats(ctx context.Context) (map[string]int64, error) {
	beats := map[string]int64{}
	err := s.db.Query(ctx, `SELECT id, beat FROM nodes UNION SELECT node, 0 FROM mcp_sessions WHERE node <> ''`, nil, func(row sqldb.Row) error {
		var (
			node string
			beat int64
		)
		err := row.Scan(&node, &beat)
		beats[node] = max(beats[node], beat)
		return err
	})
	delete(beats, s.node)
	return beats, err
}

// ForgetNode drops the heartbeat of a node that is gone.
func (s *Store) ForgetNode(ctx context.Context, node string) error {
	return s.execAlone(ctx, `DELETE FROM nodes WHERE id = ?`, node)
}
