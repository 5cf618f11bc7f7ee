package store_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/record/ledger"
	"github.com/countersign-gate/countersign/internal/record/store"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// underLock returns what read sees in a transaction of its own.
func underLock[T any](f *fixture, read func(*store.Tx) (T, error)) (seen T) {
	f.t.Helper()
	Must(f.t, f.write(func(tx *store.Tx) (err error) {
		seen, err = read(tx)
		return err
	}))
	return seen
}

var someMark = []ledger.Entry{{"mark", "a"}}

func markPassed(tx *store.Tx) (bool, error) {
	found, err := tx.Find(someMark)
	return err == nil && found[0] != nil, err
}

func passMark(tx *store.Tx) error { return tx.Apply(&store.Action{}, ledger.Changes{Noted: someMark}) }

func TestAWriterSeesWhatAnotherHasCommittedEvenWithoutATrailRow(t *testing.T) {
	OnBoth(t, func(t *testing.T, location string) {
		f := setUp(t, location)
		other, err := store.Open(t.Context(), location, store.Options{Now: f.clock.Now, Alongside: true})
		Must(t, err)
		defer func() { Must(t, other.Close()) }()
		Equal(t, "before", underLock(f, markPassed), false)
		Must(t, other.Write(t.Context(), space, passMark))
		Equal(t, "after", underLock(f, markPassed), true)

		due := func(tx *store.Tx) ([]*store.Action, error) {
			actions, _, err := tx.DueActions("shop", []string{f.delegation.Agent}, 1, func(string, int) bool { return true })
			return actions, err
		}
		Must(t, f.write(f.propose("a", action.Permit, `{}`)))
		Must(t, other.Write(t.Context(), space, func(tx *store.Tx) error {
			actions, err := due(tx)
			return errors.Join(err, tx.Claim(actions[0], time.Minute))
		}))
		Equal(t, "an action that the other has claimed", underLock(f, func(tx *store.Tx) (*store.Action, error) { return tx.Action("a") }).State, action.Executing)
	})
}

func TestAWriterForgetsWhatItDidNotCommit(t *testing.T) {
	OnBoth(t, func(t *testing.T, location string) {
		f := setUp(t, location)
		passAndLook := func(tx *store.Tx) error {
			err := passMark(tx)
			_, again := markPassed(tx)
			return errors.Join(err, again)
		}
		Equal(t, "at first", underLock(f, markPassed), false)
		Equal(t, "the change fails", f.write(func(tx *store.Tx) error { return errors.Join(passAndLook(tx), errors.New("no")) }) != nil, true)
		Equal(t, "after a rollback", underLock(f, markPassed), false)
		f.FailNextCommit(false)
		Equal(t, "the commit fails", f.write(passAndLook) != nil, true)
		Equal(t, "after a failed commit", underLock(f, markPassed), false)
	})
}

func TestKeysAndCampaignsEndOnTimeThoughNothingIsWritten(t *testing.T) {
	OnBoth(t, func(t *testing.T, location string) {
		f := setUp(t, location)
		key := underLock(f, func(tx *store.Tx) (string, error) {
			key, err := tx.RotateKey(olga, f.delegation, 0)
			_, again := tx.RotateKey(olga, f.delegation, time.Hour)
			return key, errors.Join(err, again, tx.StartCampaign(olga, action.Campaign{Name: "freeze", Until: tx.Now.Add(time.Hour)}))
		})
		look := func(tx *store.Tx) ([2]bool, error) {
			_, on, err := tx.Campaign("freeze")
			return [2]bool{tx.CheckKey(identity.Agent{KeyHash: string(identity.Hash(key))}) == nil, on}, err
		}
		f.clock.Set(f.clock.Now().Add(59 * time.Minute))
		Equal(t, "before the end", underLock(f, look), [2]bool{true, true})
		f.clock.Set(f.clock.Now().Add(time.Minute))
		Equal(t, "at the end", underLock(f, look), [2]bool{false, false})
	})
}

func TestChangingAnActionWithoutStoringItChangesNothing(t *testing.T) {
	OnBoth(t, func(t *testing.T, location string) {
		f := setUp(t, location)
		Must(t, f.write(f.propose("a", action.Permit, `{}`)))
		read := func(tx *store.Tx) (*store.Action, error) { return tx.Action("a") }
		underLock(f, func(tx *store.Tx) (*store.Action, error) {
			a, err := read(tx)
			return a, errors.Join(err, tx.Claim(a, time.Minute))
		}).TriesLeft = 99
		Equal(t, "after its writer changed it", underLock(f, read).TriesLeft, store.Tries-1)
		underLock(f, read).TriesLeft = 99
		Equal(t, "after a reader changed it", underLock(f, read).TriesLeft, store.Tries-1)
	})
}

func TestAnyWriteEvictsWhatWasReadFromItsTable(t *testing.T) {
	OnBoth(t, func(t *testing.T, location string) {
		f := setUp(t, location)
		for title, statement := range map[string]string{
			"plain":        `UPDATE delegations SET title = ?`,
			"another form": `WITH unused AS (SELECT 1) update delegations SET title = ?`,
		} {
			Equal(t, "the title", underLock(f, func(tx *store.Tx) (store.Delegation, error) {
				_, err := tx.Delegation(f.delegation.ID)
				Must(t, errors.Join(err, tx.Exec(statement, title)))
				return tx.Delegation(f.delegation.ID)
			}).Title, title)
		}
	})
}

func TestAStaleHitIsReportedUnmeteredAndEndsByTheClock(t *testing.T) {
	location := SQLite(t)
	f, now := setUp(t, location), time.Now()
	var (
		stale []string
		work  store.Work
	)
	s, err := store.Open(t.Context(), location, store.Options{
		Now: func() time.Time { return now }, Alongside: true, Metered: func(w store.Work) { work = w },
		CheckCache: func(cached, stored any) {
			if d, is := cached.(store.Delegation); is && d.Title != stored.(store.Delegation).Title {
				stale = append(stale, d.Title)
			}
		},
	})
	Must(t, err)
	defer func() { Must(t, s.Close()) }()
	f.Store, s = s, f.Store
	title := func(tx *store.Tx) (string, error) {
		d, err := tx.Delegation(f.delegation.ID)
		if err == nil && d.Title == "job" {
			err = tx.ExecKeepingCache(`UPDATE delegations SET title = 'edited'`)
		}
		return d.Title, err
	}
	underLock(f, func(tx *store.Tx) (string, error) {
		_, err := title(tx)
		Must(t, err)
		return title(tx)
	})
	Equal(t, "stale hits", fmt.Sprint(stale), "[job]")
	Equal(t, "statements: a read and two writes", work.Statements, 3)
	now = now.Add(time.Second)
	Equal(t, "a second later", underLock(f, title), "edited")
}
