package store

import (
	"context"
	"fmt"
)

// The two gates. A database remembers which made it, so that ungoverned rows never mix with governed ones.
const (
	EngineGate = "engine"
	LocalGate  = "local"

	gateSetting = "gate"
)

// ClaimGate gives a new database its gate, and refuses the other for one that has one. Call it before any write.
func (s *Store) ClaimGate(ctx context.Context, gate string) error {
	if err := s.setOnce(ctx, gateSetting, gate); err != nil {
		return err
	}
	made, err := s.readGate(ctx)
	if err == nil && made != gate {
		return fmt.Errorf("this database was made with --gate %s, and serves no other: give --db a new one", made)
	}
	return err
}

func (s *Store) readGate(ctx context.Context) (string, error) {
	gate, err := s.setting(ctx, gateSetting)
	s.ungoverned = gate == LocalGate
	return gate, err
}

// Ungoverned reports whether the database belongs to the local gate.
func (r *Reader) Ungoverned() bool { return r.store.ungoverned }
