package store

import (
	"cmp"
	"errors"
	"time"

	"github.com/countersign-gate/countersign/internal/record/sqldb"
	"github.com/countersign-gate/countersign/internal/record/trail"
)

// HistoryRow is a trail row with its payload.
type HistoryRow struct {
	trail.Row
	// Time is to the microsecond, as the engine had it.
	Time    time.Time
	payload []byte
}

// PayloadBytes is the size of the row's payload.
func (p HistoryRow) PayloadBytes() int { return len(p.payload) }

// PayloadOf reads a row's payload: a [Content] or an [Outcome]. It is nil if there is nothing.
func PayloadOf[T any](p HistoryRow) (*T, error) {
	if len(p.payload) == 0 {
		return nil, nil
	}
	return decodePayload[*T](p.payload)
}

// WalkHistory calls visit for each row up to last, but for attempts, in order. It holds two bursts of rows at a time:
// reading takes about as long as replaying, so the next is read while this one is visited. It is not for a transaction.
func (r *Reader) WalkHistory(last int64, visit func(HistoryRow) error) error {
	if err := r.CheckSeesAll("replaying the history"); err != nil {
		return err
	}
	burst, err := r.historyAfter(0, last)
	for err == nil && len(burst) > 0 {
		var next []HistoryRow
		read := make(chan error)
		go func() {
			var err error
			next, err = r.historyAfter(burst[len(burst)-1].Seq, last)
			read <- err
		}()
		for i := 0; i < len(burst) && err == nil; i++ {
			err = visit(burst[i])
		}
		err = cmp.Or(err, <-read)
		burst = next
	}
	return err
}

var errBurstFull = errors.New("the burst is full")

// historyAfter reads one burst, which ends at so many rows, or so many bytes of payload.
func (r *Reader) historyAfter(after, last int64) ([]HistoryRow, error) {
	const burstRows, burstBytes = 2000, 8 << 20
	burst, size := make([]HistoryRow, 0, min(burstRows, max(last-after, 0))), 0
	err := r.q.Query(r.long(), `SELECT t.at, t.body, p.body FROM trail t LEFT JOIN payloads p ON p.workspace = t.workspace AND p.seq = t.seq
		WHERE t.workspace = ? AND t.seq > ? AND t.seq <= ? AND t.event <> 'attempt' ORDER BY t.seq LIMIT ?`,
		[]any{r.Workspace, after, last, burstRows}, func(row sqldb.Row) error {
			burst = append(burst, HistoryRow{})
			p := &burst[len(burst)-1]
			if err := row.Scan(asTime{&p.Time}, jsonOf(&p.Row), &p.payload); err != nil {
				return err
			}
			if size += len(p.payload); size > burstBytes {
				return errBurstFull
			}
			return nil
		})
	if errors.Is(err, errBurstFull) {
		err = nil
	}
	return burst, err
}
