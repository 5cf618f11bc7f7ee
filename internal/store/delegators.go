package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/countersign-gate/countersign/internal/identity"
)

// pauseBatch is how many of a former delegator's delegations one transaction deals with.
const pauseBatch = 50

// formerDelegator is someone who has been removed or made an auditor. Their delegations read as paused from that moment
// (see [scanDelegation]). The trail rows and the insights follow in batches, which have got as far as afterSeq.
type formerDelegator struct {
	workspace, id string
	afterSeq      int64
}

const selectFormerDelegators = `SELECT workspace, id, after_seq FROM former_delegators`

func scanFormerDelegator(row scanner) (f formerDelegator, err error) {
	err = row.Scan(&f.workspace, &f.id, &f.afterSeq)
	return f, err
}

// PauseDelegationsOf is for a person who has just been removed or made an auditor. It records the first batch, and
// leaves any more to [Store.RecordPauses].
func (tx *Tx) PauseDelegationsOf(personID string) error {
	if err := tx.exec(`INSERT INTO former_delegators (id, workspace, after_seq) VALUES (?, ?, 0)
		ON CONFLICT (id) DO UPDATE SET after_seq = 0`, personID, tx.Workspace); err != nil {
		return err
	}
	return tx.recordPauses(personID)
}

// RecordPauses records one more batch for each former delegator who has delegations left.
func (s *Store) RecordPauses(ctx context.Context) error {
	waiting, err := selectAll(ctx, s.db, scanFormerDelegator, selectFormerDelegators)
	for _, former := range waiting {
		err = errors.Join(err, s.Write(ctx, former.workspace, func(tx *Tx) error { return tx.recordPauses(former.id) }))
	}
	return err
}

func (tx *Tx) recordPauses(personID string) error {
	former, found, err := selectOne(tx.ctx, tx.q, scanFormerDelegator, selectFormerDelegators+` WHERE id = ?`, personID)
	if err != nil || !found {
		return err
	}
	batch, err := selectAll(tx.ctx, tx.q, scanDelegation,
		selectDelegations+`delegator_id = ? AND state IN ('running', 'paused') AND seq > ? ORDER BY seq LIMIT ?`,
		tx.Workspace, personID, former.afterSeq, pauseBatch)
	if err != nil {
		return err
	}
	for _, d := range batch {
		if err := tx.recordPause(d); err != nil {
			return err
		}
	}
	if len(batch) < pauseBatch {
		return tx.exec(`DELETE FROM former_delegators WHERE id = ?`, personID)
	}
	return tx.update(`UPDATE former_delegators SET after_seq = ? WHERE id = ?`, batch[len(batch)-1].Seq, personID)
}

func (tx *Tx) recordPause(d Delegation) error {
	// They may have got their role back since.
	if !d.DelegatorRemoved {
		return nil
	}
	if d.storedState == Running {
		if err := tx.moveDelegation(identity.Gateway, d, Paused); err != nil {
			return err
		}
	}
	return tx.raise(Insight{Kind: DelegatorRemoved, Subject: d.ID, Delegation: d.ID, Message: fmt.Sprintf(
		"A delegation of %s was paused when its delegator %s was removed or made an auditor. It stays paused until an admin deals with it.",
		d.Agent, d.DelegatorEmail)})
}

// TakeOver makes a person the delegator, resumes the delegation, and returns its new key. The old keys end at once,
// since the former delegator may hold them.
func (tx *Tx) TakeOver(by identity.Person, d Delegation) (key string, err error) {
	if err := tx.update(`UPDATE delegations SET delegator_id = ?, delegator_email = ? WHERE workspace = ? AND id = ?`,
		by.ID, by.Email, tx.Workspace, d.ID); err != nil {
		return "", err
	}
	row := d.row("delegation.taken_over", by.Actor())
	row.Details = map[string]string{"delegator": by.Email, "from": d.DelegatorEmail}
	if err := tx.record(row); err != nil {
		return "", err
	}
	if err := cmp.Or(tx.peopleChanged(), tx.RevokeAll(d.ID, identity.AgentKey)); err != nil {
		return "", err
	}
	if _, key, err = tx.issue(Credential{Kind: identity.AgentKey, Owner: d.ID, Name: d.Agent}); err != nil {
		return "", err
	}
	return key, tx.moveDelegation(by.Actor(), d, Running)
}

// RestsOnRemovedDelegator reports whether a queued action was released on the word of a delegator who has since been
// removed: by a permit under their delegation, or by their own approval. What others approved stands.
func (d Delegation) RestsOnRemovedDelegator(a *Action) bool {
	if !d.DelegatorRemoved {
		return false
	}
	return !a.Approved || a.Request != nil && a.Request.ApprovedBy(d.DelegatorEmail)
}
