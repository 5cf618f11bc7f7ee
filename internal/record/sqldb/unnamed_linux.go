package sqldb

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// createUnnamed makes a private file that goes with the process unless [giveName] names it. It returns nil where the
// folder's file system has no such files.
func createUnnamed(folder string) *os.File {
	file, err := os.OpenFile(folder, os.O_RDWR|unix.O_TMPFILE, 0o600)
	if err != nil {
		return nil
	}
	if _, err := os.Stat(procPath(file)); err != nil {
		_ = file.Close()
		return nil
	}
	return file
}

func procPath(file *os.File) string { return fmt.Sprint("/proc/self/fd/", file.Fd()) }

func giveName(file *os.File, name string) error {
	if err := unix.Linkat(unix.AT_FDCWD, procPath(file), unix.AT_FDCWD, name, unix.AT_SYMLINK_FOLLOW); err != nil {
		return fmt.Errorf("cannot make %s: %w", name, err)
	}
	return nil
}
