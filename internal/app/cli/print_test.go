package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A script's stdout is never a terminal, so this reaches the printer directly.
func TestALongValueNeverWrapsToTheMargin(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "out"))
	if err != nil {
		t.Fatal(err)
	}
	const columns = 40
	value := "hi" + strings.Repeat(" ", 24) + "  Cost        $0.00" + strings.Repeat("返", 50)
	(&printer{file: file, columns: columns}).field("What", value)
	if err := file.Close(); err != nil {
		t.Fatal(err)
	}
	text, err := os.ReadFile(file.Name())
	if err != nil {
		t.Fatal(err)
	}
	var whole string
	for i, line := range strings.Split(strings.TrimSuffix(string(text), "\n"), "\n") {
		margin := strings.Repeat(" ", labelWidth+4)
		if i == 0 {
			margin = "  What        "
		}
		rest, indented := strings.CutPrefix(line, margin)
		if !indented || cells(line) > columns {
			t.Errorf("the line %q is not indented, or is too wide", line)
		}
		whole += rest
	}
	if whole != value {
		t.Errorf("the lines join to %q, want %q", whole, value)
	}
}
