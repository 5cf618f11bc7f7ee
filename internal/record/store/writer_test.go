package store_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/evaluate/decide"
	"github.com/countersign-gate/countersign/internal/record/store"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// lineUp queues changes, in order, behind one that holds the writer up.
type lineUp struct {
	*fixture
	all     sync.WaitGroup
	release chan struct{}
	// ran has the changes' names in the order that they ran, with a bar wherever a transaction began.
	ran  []string
	last *store.AgentTx
}

func (f *fixture) lineUp() *lineUp {
	l, entered := &lineUp{fixture: f, release: make(chan struct{})}, make(chan struct{})
	l.all.Go(func() { _ = f.write(func(*store.Tx) error { close(entered); <-l.release; return nil }) })
	<-entered
	return l
}

func (l *lineUp) add(write func() error) {
	waiting := l.Waiting(space)
	l.all.Go(func() {
		if err := write(); err != nil {
			l.t.Error(err)
		}
	})
	for l.Waiting(space) == waiting {
		runtime.Gosched()
	}
}

func (l *lineUp) note(name string, tx *store.AgentTx) error {
	if tx.IsDryRun() {
		return nil
	}
	if l.last != tx && l.last != nil {
		l.ran = append(l.ran, "|")
	}
	l.ran, l.last = append(l.ran, name), tx
	return nil
}

func (l *lineUp) agent(name string, bytes int) {
	l.add(func() error {
		return l.ForAgents().WriteWanting(l.t.Context(), space, store.Want{For: name, Bytes: bytes}, func(tx *store.AgentTx) error { return l.note(name, tx) })
	})
}

func (l *lineUp) outcome(name string, bytes int) {
	l.add(func() error {
		return l.WriteWanting(l.t.Context(), space, store.Want{For: "shop", Bytes: bytes}, func(tx *store.Tx) error { return l.note(name, &tx.AgentTx) })
	})
}

func (l *lineUp) run() []string {
	close(l.release)
	l.all.Wait()
	return strings.Split(strings.Join(l.ran, " "), " | ")
}

func TestAPersonGoesFirstAndAlone(t *testing.T) {
	l := setUp(t, SQLite(t)).lineUp()
	l.agent("agent", 0)
	l.outcome("outcome", 0)
	l.add(func() error {
		return l.WriteForPerson(t.Context(), space, func(tx *store.Tx) error { return l.note("person", &tx.AgentTx) })
	})
	Equal(t, "transactions", fmt.Sprintf("%q", l.run()), `["person" "agent outcome"]`)
}

func TestAPersonDoesNotWaitInLineBehindOtherWorkspaces(t *testing.T) {
	OnBoth(t, func(t *testing.T, location string) {
		f := setUp(t, location)
		var agent sync.WaitGroup
		// After this the writer holds no turn.
		Must(t, f.WriteForPerson(t.Context(), space, passMark))
		release := f.TakeAllSlots()
		agent.Go(func() { _ = f.write(f.propose("a", action.Deny, `{}`)) })
		Eventually(t, "a change waits for its turn", func() bool { return f.Waiting(space) == 1 })
		Must(t, f.WriteForPerson(t.Context(), space, func(tx *store.Tx) error {
			return tx.StartCampaign(olga, action.Campaign{Name: action.KillSwitch})
		}))
		Equal(t, "still waiting", f.Waiting(space), 1)
		release()
		agent.Wait()
		Equal(t, "then stored", f.exists("a"), true)
	})
}

func TestAFloodDelaysAnotherAgentByOneBatch(t *testing.T) {
	l := setUp(t, SQLite(t)).lineUp()
	for range 200 {
		l.agent("flood", 0)
	}
	l.agent("calm", 0)
	batch := slices.IndexFunc(l.run(), func(batch string) bool { return strings.Contains(batch, "calm") })
	Equal(t, fmt.Sprint("batch ", batch, " is one of the first two"), batch == 0 || batch == 1, true)
}

func TestSmallChangesDoNotWaitBehindLargeOnes(t *testing.T) {
	l := setUp(t, SQLite(t)).lineUp()
	for range 3 {
		l.outcome("large", 8<<20)
	}
	l.outcome("small", 100)
	l.agent("calm", 100)
	Equal(t, "transactions", fmt.Sprintf("%q", l.run()), `["large" "small calm" "large" "large"]`)
}

func TestABatchEndsWhenItHasDoneEnough(t *testing.T) {
	OnBoth(t, func(t *testing.T, location string) {
		f := setUp(t, location)
		var changes []func(*store.Tx) error
		for i := range 130 {
			changes = append(changes, f.propose(fmt.Sprint("a", i), action.Deny, `{"text":"`+strings.Repeat("x", 16_000)+`"}`))
		}
		Must(t, errors.Join(f.inOneBatch(changes...)...))
		Equal(t, "rows in each commit", [2]int{<-f.batches, <-f.batches}, [2]int{125, 5})

		f.SetBatchTime(0)
		Must(t, errors.Join(f.inOneBatch(f.propose("b", action.Deny, `{}`), f.propose("c", action.Deny, `{}`))...))
		Equal(t, "and when time is up", [2]int{<-f.batches, <-f.batches}, [2]int{1, 1})
	})
}

func TestAFullQueueRefusesOnlyItsOwnAgent(t *testing.T) {
	l := setUp(t, SQLite(t)).lineUp()
	try := func(name string, bytes int) string {
		return fmt.Sprint(l.ForAgents().WriteWanting(t.Context(), space, store.Want{For: name, Bytes: bytes}, nil))
	}
	l.agent("one", store.MaxWaitingBytes)
	Contains(t, try("one", 1), "an agent may have 4096, of 64 MiB")
	l.agent("two", store.MaxWaitingBytes)
	l.agent("three", 1<<20)
	Contains(t, try("four", 1<<20), "128 MiB")
	l.agent("four", 1000)
	Equal(t, "transactions", len(l.run()), 4)
}

func TestAChangeThatIsGivenUpLeavesTheQueue(t *testing.T) {
	l := setUp(t, SQLite(t)).lineUp()
	ctx, giveUp := context.WithCancel(t.Context())
	giveUp()
	Equal(t, "error", l.Write(ctx, space, l.propose("a", action.Deny, `{}`)), context.Canceled)
	Equal(t, "waiting", l.Waiting(space), 0)
	l.run()
	Equal(t, "stored", l.exists("a"), false)
}

func TestFailingChangesTakeNoOtherDownAndCostLittle(t *testing.T) {
	const count = 96
	for name, fail := range map[string]func(*store.Tx) error{
		"refused after writing": func(tx *store.Tx) error {
			return errors.Join(tx.Exec(`DELETE FROM nodes`), fault.New(fault.Conflict, "no"))
		},
		// PostgreSQL reports this during a later change, or at the commit.
		"refused by the database": func(tx *store.Tx) error { return tx.Exec(`INSERT INTO nodes (id) VALUES ('no beat')`) },
	} {
		t.Run(name, func(t *testing.T) {
			OnBoth(t, func(t *testing.T, location string) {
				f, runs := setUp(t, location), 0
				var changes []func(*store.Tx) error
				for i := range count {
					changes = append(changes, func(tx *store.Tx) error {
						if runs++; i%4 == 3 {
							return fail(tx)
						}
						return f.propose(fmt.Sprint("a", i), action.Deny, `{}`)(tx)
					})
				}
				for i, err := range f.inOneBatch(changes...) {
					Equal(t, fmt.Sprint("change ", i, " fails"), err != nil, i%4 == 3)
				}
				Equal(t, "rows", f.rows(), 2+count*3/4)
				Equal(t, fmt.Sprint(runs, " runs are at most eight for each change"), runs <= 8*count, true)
				Must(t, f.Ping(t.Context()))
			})
		})
	}
}

func TestAChangeThatPassesItsBudgetFails(t *testing.T) {
	OnBoth(t, func(t *testing.T, location string) {
		f := setUp(t, location)
		for name, unbounded := range map[string]func(*store.Tx){
			"statements": func(tx *store.Tx) {
				for range 5000 {
					_ = tx.Exec(`DELETE FROM nodes`)
				}
			},
			"rows": func(tx *store.Tx) {
				_, _ = tx.Count(`WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 60000) SELECT i FROM n`)
			},
			"bytes": func(tx *store.Tx) { _ = tx.Exec(`DELETE FROM ledger WHERE hash = ?`, make([]byte, 128<<20)) },
		} {
			// It fails although it ignores its errors.
			Contains(t, fmt.Sprint(f.write(func(tx *store.Tx) error {
				err := f.propose(name, action.Deny, `{}`)(tx)
				unbounded(tx)
				return err
			})), "too much under its workspace's lock")
			Equal(t, name+" stored", f.exists(name), false)
		}
	})
}

func TestLongReadsLeaveConnectionsForPeopleAndShortReads(t *testing.T) {
	OnBoth(t, func(t *testing.T, location string) {
		f := setUp(t, location)
		var (
			all     sync.WaitGroup
			reading atomic.Int32
		)
		release := make(chan struct{})
		for range 20 {
			for _, view := range []*store.Reader{f.read(), f.ForAgents().Read(t.Context(), space)} {
				all.Go(func() { _ = view.HoldRead(func() { reading.Add(1); <-release }) })
			}
		}
		Eventually(t, "they have their connections", func() bool { return reading.Load() >= 6 })
		_, err := f.Credential(t.Context(), "unknown")
		Equal(t, "a session is checked", fault.Is(err, fault.Unauthenticated), true)
		_, err = f.ForAgents().Credential(t.Context(), "unknown")
		Equal(t, "a key is checked", fault.Is(err, fault.Unauthenticated), true)
		Must(t, f.WriteForPerson(t.Context(), space, passMark))
		Equal(t, "long reads at once are at most 8", reading.Load() <= 8, true)
		close(release)
		all.Wait()
	})
}

func TestANodeThatWritesWithoutPauseLetsAnotherIn(t *testing.T) {
	location := Postgres(t)
	f := setUp(t, location)
	other, err := store.Open(t.Context(), location, store.Options{Now: f.clock.Now})
	Must(t, err)
	defer func() { Must(t, other.Close()) }()
	Must(t, other.Write(t.Context(), space, passMark))
	l, busy := f.lineUp(), atomic.Int32{}
	for range 20 {
		l.add(func() error {
			return f.WriteWanting(t.Context(), space, store.Want{Bytes: 1 << 20}, func(tx *store.Tx) error {
				if !tx.IsDryRun() {
					busy.Add(1)
				}
				return passMark(tx)
			})
		})
	}
	var before int32
	l.all.Go(func() {
		_ = other.WriteForPerson(t.Context(), space, func(*store.Tx) error { before = busy.Load() + 1; return nil })
	})
	Eventually(t, "the person waits for the lock", func() bool {
		waiting, err := f.read().Count(`SELECT COUNT(*) FROM pg_locks WHERE NOT granted AND classid = 'workspaces'::regclass`)
		return err == nil && waiting == 1
	})
	l.run()
	Equal(t, "the person's place", before, 1)
}

func TestTheLogIsBegunAgainThoughReadsAlwaysOverlap(t *testing.T) {
	location := SQLite(t)
	f := setUp(t, location)
	logSize := func() int64 {
		log, err := os.Stat(location + "-wal")
		Must(t, err)
		return log.Size()
	}
	// Each read ends only once the next has begun, unless that one is kept waiting.
	var readers sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	begun := make(chan struct{})
	for range 2 {
		readers.Go(func() {
			for ctx.Err() == nil {
				_ = f.read().HoldRead(func() {
					select {
					case begun <- struct{}{}:
					default:
					}
					select {
					case <-begun:
					case <-time.After(20 * time.Millisecond):
					}
				})
			}
		})
	}
	defer readers.Wait()
	defer stop()
	write := func(bytes int) {
		Must(t, f.write(func(tx *store.Tx) error {
			return tx.Exec(`INSERT INTO settings (name, value) VALUES (?, zeroblob(?))`, store.NewID(tx.Now), bytes)
		}))
	}
	write(store.MaxLogBytes + 1<<20)
	Eventually(t, "the log is short again", func() bool {
		write(1)
		return logSize() <= store.MaxLogBytes
	})
}

func TestARowThatAlwaysFailsStarvesNoneBehindIt(t *testing.T) {
	f := setUp(t, SQLite(t))
	for _, id := range []string{"poisoned", "sound"} {
		Must(t, f.write(f.propose(id, action.Hold, `{}`)))
	}
	Must(t, f.write(func(tx *store.Tx) error {
		return tx.Exec(`UPDATE requests SET answers = 'broken' WHERE id = 'poisoned'`)
	}))
	open := func() int {
		count, err := f.read().Count(`SELECT COUNT(*) FROM requests WHERE settled_at = 0`)
		Must(t, err)
		return count
	}
	f.clock.Advance(2 * time.Hour)
	Eventually(t, "the one behind it expires", func() bool {
		due, err := f.DueRequests(t.Context(), 1)
		Must(t, err)
		_ = f.WriteEach(t.Context(), due, decide.MeetDeadlines)
		return open() == 1
	})

	Must(t, f.write(f.propose("later", action.Hold, `{}`)))
	Must(t, f.write(func(tx *store.Tx) error {
		d, err := tx.Delegation(f.delegation.ID)
		return errors.Join(err, tx.SetDelegationState(olga.Actor(), d, store.Revoked))
	}))
	_ = f.CleanUp(t.Context())
	Equal(t, "only the poisoned one is left", open(), 1)
}

func TestALongListIsWrittenInSteps(t *testing.T) {
	f := setUp(t, SQLite(t))
	names := make([]string, 1500)
	for i := range names {
		names[i] = fmt.Sprint("tool", i)
	}
	Must(t, f.WriteInSteps(t.Context(), space, names, func(tx *store.Tx, name string) error {
		return tx.Raise(store.Insight{Kind: store.ConnectorChanged, Subject: name})
	}))
	Equal(t, "insights", f.count(`insights`), len(names))
}

func TestACommitDuringADryRunIsNotTakenForARollback(t *testing.T) {
	location := SQLite(t)
	f := setUp(t, location)
	var (
		s *store.Store
		// A dry run reads the clock before and after it reads where the workspace stands.
		commits atomic.Int32
		inside  atomic.Bool
	)
	s, err := store.Open(t.Context(), location, store.Options{Alongside: true, Now: func() time.Time {
		if !inside.Swap(true) {
			if commits.Add(1) <= 2 {
				Must(t, s.Write(t.Context(), space, passMark))
			}
			inside.Store(false)
		}
		return f.clock.Now()
	}})
	Must(t, err)
	defer func() { Must(t, s.Close()) }()
	Must(t, s.WriteWanting(t.Context(), space, store.Want{Bytes: store.Large}, f.propose("a", action.Deny, `{}`)))
}
