package store

import "github.com/countersign-gate/countersign/internal/base/action"

// notItsTurn is true of an action a while another that changes one of its records is running, or was proposed earlier
// and is queued.
const notItsTurn = `EXISTS (SELECT 1 FROM changing mine JOIN changing other ON other.record = mine.record
	WHERE mine.id = a.id AND (other.seq < mine.seq OR (SELECT state FROM actions WHERE id = other.id) = 'executing'))`

const insertChanging = `INSERT INTO changing (id, record, workspace, seq) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING`

func released(state action.State) bool { return state == action.Queued || state == action.Executing }

func (r *Reader) changingHash(record action.Record) ([]byte, error) {
	return r.keyed("changing", record.Connector, record.Kind, record.ID)
}

// keepOrder puts an action in line for its records when it is released, and takes it out when that ends.
func (tx *AgentTx) keepOrder(a *Action, from action.State) error {
	records := a.Content.Facts.Changes
	if len(records) == 0 || released(from) == released(a.State) {
		return nil
	}
	if released(from) {
		tx.signalQueued(a)
		return tx.exec(`DELETE FROM changing WHERE id = ?`, a.ID)
	}
	rows := make([][]any, len(records))
	for i, record := range records {
		hash, err := tx.changingHash(record)
		if err != nil {
			return err
		}
		rows[i] = []any{a.ID, hash, tx.Workspace, a.Seq}
	}
	return tx.insertRows(`INSERT INTO changing (id, record, workspace, seq) VALUES`, `ON CONFLICT DO NOTHING`, rows)
}
