//go:build unix

package connector

import (
	"errors"
	"net"
	"syscall"
)

// closedByPeer reports whether an idle socket has anything to read, which can only mean that the server has closed it.
func closedByPeer(socket net.Conn) bool {
	system, ok := socket.(syscall.Conn)
	if !ok {
		return false
	}
	raw, err := system.SyscallConn()
	if err != nil {
		return true
	}
	quiet := false
	// Control, because net/http's reader holds the read lock. Go's sockets do not block.
	err = raw.Control(func(fd uintptr) {
		var one [1]byte
		_, _, err := syscall.Recvfrom(int(fd), one[:], syscall.MSG_PEEK)
		quiet = errors.Is(err, syscall.EAGAIN)
	})
	return err != nil || !quiet
}
