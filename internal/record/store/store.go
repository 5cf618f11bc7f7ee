// Package store keeps everything that Countersign knows. Every change goes through one workspace's writer, under that
// workspace's lock, and commits together with its trail row.
package store

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/countersign-gate/countersign/internal/base/capacity"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
	"github.com/countersign-gate/countersign/internal/record/trail"
)

// Options configure a store.
type Options struct {
	// Now is the clock. Each transaction reads it once.
	Now func() time.Time
	// Committed is told of the trail rows that this node has committed. It must be quick.
	Committed func([]trail.Row)
	// Metered is told what each change has done under the lock. It must be quick.
	Metered func(Work)
	// CheckCache is for tests. It is given each cache hit under a lock, with what the database holds.
	CheckCache func(cached, stored any)
	// MaxQueued is how many actions may wait for one connector; 10,000 if it is zero.
	MaxQueued int
	// Alongside opens a database that a server may be using, for a short job that executes nothing.
	Alongside bool
	// Deciders lists who can answer an open request under today's rules, which the store cannot run.
	Deciders func(*Reader, *Action) ([]string, error)
}

// Store is an open database.
type Store struct {
	db      sqldb.DB
	options Options
	node    string
	signals signals
	health  health
	failing failingRows
	// fullBacklogs holds the large parts of the queues that were full at the last sweep.
	fullBacklogs atomic.Pointer[map[backlog]int]
	ungoverned   bool
	// waits ends when the node shuts down.
	waits    context.Context
	endWaits context.CancelFunc
	files    sync.Map // workspace → compiledFile
	// By workspace, the *compiledFile before that one, and the *sync.Mutex that is held while one is compiled.
	replacedFiles, compiling sync.Map

	stored storedBytes

	external ExternalLog
	// By workspace, the Point of this node's last commit, and one that the database was found to lack.
	committed, lost sync.Map

	batchTime  time.Duration
	heavySlots *semaphore.Weighted
	// agentsBytes is the size of the agents' changes that are waiting or running.
	agentsBytes atomic.Int64

	mu       sync.Mutex
	arrivals int64
	writers  map[string]*writer
	closed   bool
	writing  sync.WaitGroup
}

// Open opens a SQLite file or a postgres:// URL, making and migrating the tables as needed.
func Open(ctx context.Context, location string, options Options) (*Store, error) {
	s, err := open(ctx, location, options)
	if err != nil {
		return nil, err
	}
	mark, err := s.setting(ctx, backupMark)
	if mark != "" {
		err = fmt.Errorf("%s is a backup, and serving it as it is could repeat actions: use `countersign restore`", location)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func open(ctx context.Context, location string, options Options) (s *Store, err error) {
	s = &Store{options: options, node: rand.Text(), batchTime: maxBatchTime, writers: map[string]*writer{}}
	s.waits, s.endWaits = context.WithCancel(context.Background())
	s.heavySlots = semaphore.NewWeighted(min(capacity.HalfTheCores(), 4))
	s.db, err = sqldb.Open(ctx, location, sqldb.Options{
		Alongside: options.Alongside, Conversions: conversions, Receive: s.signals.receive, Missed: s.signals.wakeAll,
	})
	if err != nil {
		return nil, err
	}
	if _, err := s.readGate(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Close finishes the writes that are under way and closes the database.
func (s *Store) Close() error {
	s.endWaits()
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.writing.Wait()
	return s.db.Close()
}

// Now reads the clock, to the precision that is stored.
func (s *Store) Now() time.Time { return s.options.Now().UTC().Truncate(time.Microsecond) }

// Read returns a view of all of one workspace, for the length of one request. What a person is shown comes from [Store.ReadAs].
func (s *Store) Read(ctx context.Context, workspace string) *Reader {
	return &Reader{ctx: ctx, q: s.db, store: s, Workspace: workspace, Now: s.Now()}
}

// ReadAs returns a view of what the caller reaches in their workspace, if the caller may read.
func (s *Store) ReadAs(ctx context.Context, caller identity.Caller) (*Reader, error) {
	if err := caller.May(identity.Read); err != nil {
		return nil, err
	}
	return s.Read(ctx, caller.Principal().Workspace).SeenBy(caller.Principal()), nil
}

// WriteAs is [Store.Write] for a person who needs a role. The role is checked under the lock, so that someone who has
// just been demoted, removed or signed out changes nothing.
func (s *Store) WriteAs(ctx context.Context, by identity.Person, least identity.Role, change func(*Tx) error) error {
	if err := by.Require(least); err != nil {
		return err
	}
	return s.writeInRole(ctx, by, change)
}

// WriteWith is [Store.WriteAs] for a person or a token that needs a permission.
func (s *Store) WriteWith(ctx context.Context, caller identity.Caller, permission identity.Permission, change func(*Tx) error) error {
	if err := caller.May(permission); err != nil {
		return err
	}
	return s.writeInRole(ctx, caller, change)
}

func (s *Store) writeInRole(ctx context.Context, caller identity.Caller, change func(*Tx) error) error {
	person, _ := caller.(identity.Person)
	return s.submit(ctx, caller.Principal().Workspace, fromPerson, Want{For: caller.Actor()}, func(tx *Tx) error {
		if err := tx.checkCaller(caller); err != nil {
			return err
		}
		tx.page = pageView{seen: person.Seen, until: tx.point.Seq}
		defer func() { tx.page = pageView{} }()
		tx.setViewer(caller.Principal())
		defer tx.setViewer(identity.Account{})
		return change(tx)
	})
}

// Write runs change under the workspace's lock and returns once it is committed. Changes that arrive together share a
// transaction. If change fails it leaves nothing behind. It may run more than once, so it must not have other effects.
func (s *Store) Write(ctx context.Context, workspace string, change func(*Tx) error) error {
	return s.WriteWanting(ctx, workspace, Want{}, change)
}

// WriteWanting is [Store.Write] with a hint.
func (s *Store) WriteWanting(ctx context.Context, workspace string, want Want, change func(*Tx) error) error {
	return s.submit(ctx, workspace, fromServer, want, change)
}

// WriteForPerson is [Store.Write] for a person who acts in no role, as in signing in or out. Like [Store.WriteAs] it goes
// ahead of the agents' and the server's changes, and shares no transaction with them.
func (s *Store) WriteForPerson(ctx context.Context, workspace string, change func(*Tx) error) error {
	return s.submit(ctx, workspace, fromPerson, Want{}, change)
}

// NewID makes an id of 32 hex digits: the time, so that indexes grow at their end, then 80 random bits.
func NewID(now time.Time) string {
	var id [16]byte
	binary.BigEndian.PutUint64(id[:], uint64(now.UnixMilli())<<16)
	_, _ = rand.Read(id[6:])
	return hex.EncodeToString(id[:])
}

// conversions are in the files migrateNNN.go.
var conversions = sqldb.Conversions{
	5:  nameShadowFailures,
	8:  indexActions,
	9:  convertApproversAndVersions,
	10: fillAsked,
	11: hideWebhookURLs,
}
