package testbed

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// patience is how long a test waits for something that must happen. It is only ever reached by a failing test.
const patience = 30 * time.Second

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal ends the test unless got is want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// Contains ends the test unless text has every part.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is missing from:\n%.3000s", part, text)
		}
	}
}

// Lacks ends the test if text has any of the parts.
func Lacks(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if at := strings.Index(text, part); at >= 0 {
			t.Fatalf("%q should not be here: …%.400q", part, text[max(at-150, 0):])
		}
	}
}

// Eventually waits for a condition that another goroutine or process brings about, and that has no signal.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	again, deadline := time.NewTicker(10*time.Millisecond), time.After(patience)
	defer again.Stop()
	for !holds() {
		select {
		case <-again.C:
		case <-deadline:
			t.Fatalf("this never happened: %s", what)
		}
	}
}

// Edit replaces text that must be in a file.
func Edit(t testing.TB, file string, oldThenNew ...string) string {
	t.Helper()
	for i := 0; i < len(oldThenNew); i += 2 {
		Contains(t, file, oldThenNew[i])
		file = strings.Replace(file, oldThenNew[i], oldThenNew[i+1], 1)
	}
	return file
}

// Needs skips a test whose program on PATH, or whose file, is missing. In CI it fails, since a skip would pass unseen.
func Needs(t testing.TB, name, howToGetIt string) {
	t.Helper()
	_, err := exec.LookPath(name)
	if strings.Contains(name, "/") {
		_, err = os.Stat(name)
	}
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatalf("needs %s: %s", name, howToGetIt)
	} else if err != nil {
		t.Skipf("needs %s: %s", name, howToGetIt)
	}
}
