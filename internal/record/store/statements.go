package store

import "github.com/countersign-gate/countersign/internal/record/sqldb"

// exec runs a statement that writes, and evicts from the cache what was read from its table.
func (tx *AgentTx) exec(sql string, args ...any) error {
	tx.noteWrite(sql)
	return tx.meter.Exec(tx.ctx, sql, args, false)
}

// update is exec for a conditional update. It fails the transaction if the condition did not hold.
func (tx *AgentTx) update(sql string, args ...any) error {
	tx.noteWrite(sql)
	return tx.meter.Exec(tx.ctx, sql, args, true)
}

// insert is exec for a plain INSERT of one row, which PostgreSQL joins with others.
func (tx *AgentTx) insert(sql string, args ...any) error {
	tx.noteWrite(sql)
	return tx.meter.Insert(tx.ctx, sql, args)
}

// insertValues is exec for any INSERT that reads no other table.
func (tx *AgentTx) insertValues(sql string, args ...any) error {
	tx.noteWrite(sql)
	return tx.meter.Exec(sqldb.OnlyTable(tx.ctx, sqldb.TableWritten(sql)), sql, args, false)
}

// insertKeepingCache is insert without the eviction, for the rows that every proposal writes. Its caller brings the
// cache up to date.
func (tx *AgentTx) insertKeepingCache(sql string, args ...any) error {
	tx.countWrite()
	return tx.meter.Insert(tx.ctx, sql, args)
}

// updateKeepingCache is the same for an update that reads no other table.
func (tx *AgentTx) updateKeepingCache(sql string, args ...any) error {
	tx.countWrite()
	return tx.meter.Exec(sqldb.OnlyTable(tx.ctx, sqldb.TableWritten(sql)), sql, args, true)
}

func (tx *AgentTx) noteWrite(sql string) {
	tx.cache.evict(sqldb.TableWritten(sql))
	tx.countWrite()
}

func (tx *AgentTx) countWrite() {
	tx.writes++
	clear(tx.rechecked)
}
