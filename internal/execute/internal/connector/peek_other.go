//go:build !unix

package connector

import "net"

// closedByPeer leaves it to net/http's reader where a socket cannot be peeked at. A close that the reader has not yet
// seen makes the outcome unknown, which is safe.
func closedByPeer(net.Conn) bool { return false }
