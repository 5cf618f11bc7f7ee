// Package policy gives the verdict on a proposal. It is a pure function of the compiled workspace file, the proposal,
// the state that it is handed and the time: it does no I/O and reads no clock.
package policy

// MaxOpenRequests is how many requests one delegation can have waiting.
const MaxOpenRequests = 500
