//go:build unix

package sqldb

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// refuseOtherName refuses a file that another process has open under another name, such as a hard link. SQLite keeps a
// log for each name, so the two would not see each other's commits, and would corrupt the file.
func refuseOtherName(path string) error {
	var file unix.Stat_t
	// Closing a file drops every lock that the process has on it, so leave alone one that this process may have open.
	if _, err := os.Stat(path + "-wal"); err == nil && unix.Stat(path, &file) == nil && file.Nlink == 1 {
		return nil
	}
	// Whoever has it open locks it, and the -shm file beside the name that they used. One comes a moment before the other.
	for range 20 {
		if !lockedByAnother(path) || lockedByAnother(path+"-shm") {
			return nil
		}
		time.Sleep(50 * time.Millisecond)
	}
	return errors.New("another Countersign server is using it under another name, such as a hard link: stop that one, or use the same path")
}

func lockedByAnother(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
}
