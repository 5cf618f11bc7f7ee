package plaintext_test

import (
	"io"
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/base/plaintext"
)

func TestOnlyAMarkChangesTheBytes(t *testing.T) {
	for saved, want := range map[string]string{
		"": "", "é": "é", "\ufeffé": "é", "\xff\xfe\xe9\x00": "é", "\xfe\xff\x00\xe9": "é",
		"\xe9t\xe9": "\xe9t\xe9", "\ufeffcaf\xe9": "caf\xe9", "a\x00": "a\x00",
	} {
		streamed, err := io.ReadAll(plaintext.Reader(strings.NewReader(saved)))
		if got := plaintext.Bytes([]byte(saved)); string(got) != want || string(streamed) != want || err != nil {
			t.Errorf("%q: got %q, and from a stream %q, %v", saved, got, streamed, err)
		}
	}
}

func TestJSONWithNoMarkIsNotCopied(t *testing.T) {
	if body := []byte(`{"a":"é"}`); &plaintext.Bytes(body)[0] != &body[0] {
		t.Error("it was copied")
	}
}
