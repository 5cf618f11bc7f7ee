package store

import (
	"time"

	"github.com/go-json-experiment/json"

	"github.com/countersign-gate/countersign/internal/trail"
)

// Past is a trail row with what stands beside it.
type Past struct {
	trail.Row
	// Time is to the microsecond, as the engine had it.
	Time    time.Time
	payload []byte
}

// PayloadOf reads what stands beside a row: a [Content] or an [Outcome]. It is nil if there is nothing.
func PayloadOf[T any](p Past) (*T, error) {
	var stored payload[*T]
	if len(p.payload) == 0 {
		return nil, nil
	}
	err := json.Unmarshal(p.payload, &stored)
	return stored.Data, err
}

// WalkHistory calls visit for each row up to last, but for attempts, in order. It holds few rows at a time.
func (r *Reader) WalkHistory(last int64, visit func(Past) error) error {
	// A burst ends at so many rows, or so many bytes of payload.
	const burstRows, burstBytes = 500, 8 << 20
	for after, more := int64(0), true; more; {
		var (
			burst []Past
			size  int
		)
		err := r.q.query(r.ctx, `SELECT t.at, t.body, p.body FROM trail t LEFT JOIN payloads p ON p.workspace = t.workspace AND p.seq = t.seq
			WHERE t.workspace = ? AND t.seq > ? AND t.seq <= ? AND t.event <> 'attempt' ORDER BY t.seq LIMIT ?`,
			[]any{r.Workspace, after, last, burstRows}, func(row scanner) error {
				if size > burstBytes {
					return nil
				}
				var p Past
				err := row.Scan(asTime{&p.Time}, jsonOf(&p.Row), &p.payload)
				burst, size = append(burst, p), size+len(p.payload)
				return err
			})
		if err != nil {
			return err
		}
		for _, p := range burst {
			if err := visit(p); err != nil {
				return err
			}
			after = p.Seq
		}
		more = len(burst) > 0
	}
	return nil
}
