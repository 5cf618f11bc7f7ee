package signer

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/countersign-gate/countersign/internal/record/sqldb"
)

// DefaultKeyPath is where a new database's key is made.
func DefaultKeyPath(location string) string { return findKey(location, "", false) }

// findKey finds a database's key by its era, so that how the location is spelled does not matter. A new key goes
// beside a SQLite file, and for PostgreSQL in the user's configuration folder.
//
// A SQLite file takes a neighbour's key only if anyNeighbour is set, or that key's own database is gone: a plain copy
// that did would conflict with its original.
func findKey(location, era string, anyNeighbour bool) string {
	var candidates []string
	if sqldb.IsPostgres(location) {
		var folder string
		if config, err := os.UserConfigDir(); err == nil {
			folder = filepath.Join(config, "countersign")
		}
		candidates = append([]string{filepath.Join(folder, "trail.key")}, keysIn(folder)...)
	} else {
		file, err := filepath.EvalSymlinks(location)
		if err != nil {
			file = location
		}
		candidates = []string{file + ".key", location + ".key"}
		for _, path := range keysIn(filepath.Dir(file)) {
			// The first release named the key after the link by which the database was reached.
			owner := strings.TrimSuffix(path, ".key")
			if _, err := os.Lstat(owner); anyNeighbour || err != nil || sameFile(owner, file) {
				candidates = append(candidates, path)
			}
		}
	}
	best, bestFit := candidates[0], 0
	for _, path := range candidates {
		if fit := fit(path, era); fit > bestFit {
			best, bestFit = path, fit
		}
	}
	return best
}

// fit says how well a key's path suits an era. The folder counts for more than the key, which may have been replaced.
func fit(path, era string) (fit int) {
	if era != "" && folderOf(path).knows(era) {
		fit += 2
	}
	if k, err := readKey(path); err == nil && k.began(era) {
		fit++
	}
	return fit
}

// keysIn lists the paths in a folder at which there is a key, or the folder of one that is lost.
func keysIn(folder string) (paths []string) {
	entries, _ := os.ReadDir(filepath.Clean(folder))
	for _, entry := range entries {
		if name := strings.TrimSuffix(entry.Name(), ".heads"); strings.HasSuffix(name, ".key") {
			paths = append(paths, filepath.Join(folder, name))
		}
	}
	return paths
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}
