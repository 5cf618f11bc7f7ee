package action

import "time"

// Backlog is how much is waiting, in all workspaces.
type Backlog struct {
	OpenRequests, Queued, Executing, DeadLetter int
	// UnsignedRows are beyond their signed heads, and SigningStopped counts the workspaces whose heads no longer follow.
	UnsignedRows, SigningStopped int
	OldestRequest                time.Time
}
