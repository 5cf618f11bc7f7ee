package store

import "context"

const upsertSetting = `INSERT INTO settings (name, value) VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value`

func (s *Store) setting(ctx context.Context, name string) (string, error) {
	value, _, err := selectOne(ctx, s.db, scanValue[string], `SELECT value FROM settings WHERE name = ?`, name)
	return value, err
}

func (s *Store) setSetting(ctx context.Context, name, value string) error {
	return s.execAlone(ctx, upsertSetting, name, value)
}

func (s *Store) setOnce(ctx context.Context, name, value string) error {
	return s.execAlone(ctx, `INSERT INTO settings (name, value) VALUES (?, ?) ON CONFLICT DO NOTHING`, name, value)
}

// execAlone commits one statement that needs no workspace's lock.
func (s *Store) execAlone(ctx context.Context, sql string, args ...any) error {
	tx, err := s.db.begin(ctx, "")
	if err != nil {
		return err
	}
	if err := tx.exec(ctx, sql, args, false); err != nil {
		tx.rollback()
		return err
	}
	return tx.commit(ctx, nil)
}
