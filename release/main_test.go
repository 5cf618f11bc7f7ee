package main

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func TestAnArchivesManualHoldsAllThatItLinksTo(t *testing.T) {
	folder := t.TempDir()
	t.Chdir("..")
	Must(t, addManual(folder))
	docs, err := filepath.Glob(filepath.Join(folder, "docs", "*.md"))
	Must(t, err)
	for _, page := range append(docs, filepath.Join(folder, "README.md"), filepath.Join(folder, "CONTRIBUTING.md")) {
		text, err := os.ReadFile(page)
		Must(t, err)
		for _, link := range regexp.MustCompile(`\]\(([\w./-]+)[#)]`).FindAllStringSubmatch(string(text), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), link[1])); err != nil {
				t.Errorf("%s: %s is not in the archive", filepath.Base(page), link[1])
			}
		}
	}
}
