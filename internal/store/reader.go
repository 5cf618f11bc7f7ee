package store

import (
	"context"
	"time"
)

// Reader reads one workspace. Nothing of another can be reached through it.
type Reader struct {
	Workspace string
	Now       time.Time

	ctx   context.Context
	q     querier
	store *Store
	memo  memo
}
