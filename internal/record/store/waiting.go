package store

import (
	"cmp"
	"slices"
	"time"
)

const (
	// A batch holds at most maxBatch changes, and maxBatchBytes of what they say that they hold.
	maxBatch      = 256
	maxBatchBytes = 512 << 10
	// maxProposals keeps batches small enough that one is being answered while the next is being written. That is
	// not worth a transaction whose own cost is over slowCommit.
	maxProposals = 32
	slowCommit   = 20 * time.Millisecond
	// leastCharge estimates the writes of a change, which PostgreSQL runs later.
	leastCharge = 100 * time.Microsecond
	// halfLife is how many batches it takes for a party's use of the writer to count half.
	halfLife = 8
)

// source is where a change comes from.
type source int

const (
	fromServer source = iota
	fromAgent
	fromPerson
)

// party is an agent, connector or person that gets an equal share of a writer.
type party struct {
	source source
	name   string
}

// partyQueue holds one party's changes, oldest first.
type partyQueue struct {
	changes []*change
	bytes   int
	// used is how much of the writer's time the party has had lately.
	used time.Duration
}

// fairQueue makes batches of waiting changes. The party that has had the least time goes first. Store.mu guards it.
type fairQueue struct {
	parties        map[party]*partyQueue
	count, batches int
	// again holds the parts of batches that were rolled back, the next one last.
	again [][]*change
	// overhead is what the last batch took besides its changes.
	overhead time.Duration
}

func (q *fairQueue) empty() bool { return q.count == 0 && len(q.again) == 0 }

func (q *fairQueue) queueOf(p party) *partyQueue {
	if q.parties == nil {
		q.parties = map[party]*partyQueue{}
	}
	if q.parties[p] == nil {
		q.parties[p] = &partyQueue{}
	}
	return q.parties[p]
}

func (q *fairQueue) add(c *change) {
	l := q.queueOf(c.party)
	l.changes, l.bytes, q.count = append(l.changes, c), l.bytes+c.want.Bytes, q.count+1
}

// putBack returns changes that a batch had no time for to the front of their queues.
func (q *fairQueue) putBack(changes []*change) {
	for _, c := range slices.Backward(changes) {
		l := q.queueOf(c.party)
		l.changes, l.bytes, q.count = slices.Insert(l.changes, 0, c), l.bytes+c.want.Bytes, q.count+1
	}
}

// remove takes a change out, unless it is in a batch.
func (q *fairQueue) remove(c *change) bool {
	l := q.queueOf(c.party)
	i := slices.Index(l.changes, c)
	if i >= 0 {
		l.changes, l.bytes = slices.Delete(l.changes, i, i+1), l.bytes-c.want.Bytes
		q.count--
	}
	return i >= 0
}

// next takes a batch of at most most changes.
func (q *fairQueue) next(most int) (batch []*change) {
	if last := len(q.again) - 1; last >= 0 {
		batch, q.again[last], q.again = q.again[last], nil, q.again[:last]
		return batch
	}
	var bytes, proposals int
	for _, l := range q.inOrder() {
		taken := 0
		for _, c := range l.changes {
			full := len(batch) == most || bytes+c.want.Bytes > maxBatchBytes ||
				c.party.source == fromAgent && proposals == maxProposals && q.overhead < slowCommit
			if full && len(batch) > 0 {
				break
			}
			if c.party.source == fromAgent {
				proposals++
			}
			batch, bytes, l.bytes, taken = append(batch, c), bytes+c.want.Bytes, l.bytes-c.want.Bytes, taken+1
		}
		l.changes = slices.Delete(l.changes, 0, taken)
	}
	q.count -= len(batch)
	return batch
}

// inOrder lists the parties' queues that have changes, in the order that they are served.
func (q *fairQueue) inOrder() (ready []*partyQueue) {
	q.batches++
	for p, l := range q.parties {
		if q.batches%halfLife == 0 {
			l.used /= 2
		}
		if len(l.changes) > 0 {
			ready = append(ready, l)
		} else if l.used < time.Microsecond {
			delete(q.parties, p)
		}
	}
	slices.SortFunc(ready, func(a, b *partyQueue) int {
		return cmp.Or(cmp.Compare(a.used, b.used), cmp.Compare(a.changes[0].arrival, b.changes[0].arrival))
	})
	return ready
}

// charge notes the time that each party's changes took, in a batch that took so long in all.
func (q *fairQueue) charge(ran []*change, took time.Duration) {
	q.overhead = took
	for _, c := range ran {
		q.overhead -= c.took
		q.queueOf(c.party).used += c.took + leastCharge
	}
}
