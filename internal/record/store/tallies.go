package store

import (
	"maps"
	"slices"
	"time"

	"github.com/countersign-gate/countersign/internal/record/ledger"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
)

// The tallies beside the three decisions.
const (
	TallyAnswered      = "answered"
	TallyAnswerSeconds = "answer_seconds"
)

// tally adds to one of today's counts, so that a chart need not read the trail. A transaction writes each once.
func (tx *AgentTx) tally(name string, add int64) {
	if tx.tallies == nil {
		tx.tallies = map[string]int64{}
	}
	tx.tallies[name] += add
}

func (tx *AgentTx) saveTallies() error {
	for _, name := range slices.Sorted(maps.Keys(tx.tallies)) {
		current, err := tx.Policy()
		if err != nil {
			return err
		}
		if err := tx.exec(`INSERT INTO tallies (workspace, day, name, total) VALUES (?, ?, ?, ?)
			ON CONFLICT (workspace, day, name) DO UPDATE SET total = tallies.total + excluded.total`,
			tx.Workspace, ledger.Day(tx.Now.In(current.Location)), name, tx.tallies[name]); err != nil {
			return err
		}
	}
	return nil
}

// Tally is one count of one day.
type Tally struct {
	Day, Name string
	Total     int64
}

func scanTally(row sqldb.Row, t *Tally) error {
	return row.Scan(&t.Day, &t.Name, &t.Total)
}

// Tallies returns the counts from a day on. One count of one day may come in several parts.
func (r *Reader) Tallies(fromDay string) ([]Tally, error) {
	if r.Restricted() {
		return r.ownTallies(fromDay)
	}
	return selectAll(r.ctx, r.q, scanTally, `SELECT day, name, total FROM tallies WHERE workspace = ? AND day >= ?`, r.Workspace, fromDay)
}

// ownTallies counts the actions of the viewer's delegations by the quarter hour, on which every zone's day begins.
func (r *Reader) ownTallies(fromDay string) ([]Tally, error) {
	current, err := r.Policy()
	if err != nil {
		return nil, err
	}
	from, err := time.ParseInLocation(time.DateOnly, fromDay, current.Location)
	if err != nil {
		return nil, err
	}
	const quarter, answered = `/ 900000000 * 900000000`, ` FROM own WHERE settled_at >= ? AND (approved OR state = 'rejected') GROUP BY 1`
	return selectAll(r.ctx, r.q, func(row sqldb.Row, t *Tally) error {
		var at time.Time
		err := row.Scan(asTime{&at}, &t.Name, &t.Total)
		t.Day = ledger.Day(at.In(current.Location))
		return err
	}, `WITH own AS (SELECT a.workspace, a.seq, a.proposed_at, a.state, a.approved, r.opened_at, r.settled_at
			FROM actions a LEFT JOIN requests r ON r.id = a.id
			WHERE a.delegation IN `+ownDelegations+` AND (a.proposed_at >= ? OR r.settled_at >= ?))
		SELECT proposed_at `+quarter+`, CASE WHEN opened_at IS NULL AND state <> 'denied' THEN 'permit' ELSE
			(SELECT CASE WHEN body LIKE '%"enforced":"permit"%' THEN 'permit' WHEN body LIKE '%"enforced":"hold"%' THEN 'hold' ELSE 'deny' END
			FROM trail WHERE trail.workspace = own.workspace AND trail.seq = own.seq) END, COUNT(*) FROM own GROUP BY 1, 2
		UNION ALL SELECT settled_at `+quarter+`, '`+TallyAnswered+`', COUNT(*)`+answered+`
		UNION ALL SELECT settled_at `+quarter+`, '`+TallyAnswerSeconds+`', CAST(SUM((settled_at - opened_at) / 1000000) AS BIGINT)`+answered,
		micros(from), micros(from), micros(from), micros(from))
}

// SpendByDay returns each delegation's spend on each day from a day on, in millionths.
func (r *Reader) SpendByDay(currency, fromDay string) ([]Tally, error) {
	return selectAll(r.ctx, r.q, scanTally, `SELECT s.day, s.account, s.amount FROM spend s JOIN delegations d ON d.id = s.account
		WHERE `+r.only(isOwn)+`s.workspace = ? AND s.currency = ? AND s.day >= ?`, r.Workspace, currency, fromDay)
}

// Workload is how much waits for people in one workspace.
type Workload struct {
	Requests, Tasks, DeadLetter, Insights int
	// Stamp changes when a request or to-do comes or goes.
	Stamp int64
}

// Workload counts what waits for people.
func (r *Reader) Workload() (Workload, error) {
	load, _, err := selectOne(r.ctx, r.q, func(row sqldb.Row, w *Workload) error {
		var requests, tasks int64
		err := row.Scan(&w.Requests, &requests, &w.Tasks, &tasks, &w.DeadLetter, &w.Insights)
		w.Stamp = requests + tasks
		return err
	}, `SELECT * FROM
		(SELECT COUNT(*), CAST(COALESCE(SUM(seq), 0) AS BIGINT) FROM requests r WHERE `+r.only(actionInReach("r"))+`workspace = ? AND settled_at = 0 AND `+notEnded+`) AS r,
		(SELECT COUNT(*), CAST(COALESCE(SUM(seq), 0) AS BIGINT) FROM tasks WHERE `+r.only(actionInReach("tasks"))+`workspace = ?) AS t,
		(SELECT COUNT(*) FROM actions WHERE `+r.only(actionInReach("actions"))+`workspace = ? AND dead_letter) AS d,
		(SELECT COUNT(*) FROM insights WHERE `+r.only(insightInReach())+`workspace = ?) AS i`, r.Workspace, r.Workspace, r.Workspace, r.Workspace)
	return load, err
}
