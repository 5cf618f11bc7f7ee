package safetext_test

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/countersign-gate/countersign/internal/base/safetext"
)

func TestEscape(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"plain text", `Refund "A-1" \ $19.99`, `Refund "A-1" \ $19.99`},
		{"other scripts", "naïve e\u0301 返金 שלום 🙂", "naïve e\u0301 返金 שלום 🙂"},
		{"line breaks", "a\r\nb\tc\u2028d\u0085", `a\r\nb\tc\u2028d\u0085`},
		{"escape sequences", "\x1b[2J\u009b2J\b\x7f\x00", `\u001b[2J\u009b2J\u0008\u007f\u0000`},
		{"direction", "a\u202eb\u2066c\u200f\u061c", `a\u202eb\u2066c\u200f\u061c`},
		{"no width", "a\u200b\u200d\u2060\ufeff\u00ad\u034f\ufe0f", `a\u200b\u200d\u2060\ufeff\u00ad\u034f\ufe0f`},
		{"blanks", "\u00a0\u3000\u3164\u115f\u2800", `\u00a0\u3000\u3164\u115f\u2800`},
		{"tags and private use", "\U000e0041\ue000", `\udb40\udc41\ue000`},
		{"not UTF-8", "a\x9b", "a\ufffd"},
	} {
		if got := safetext.Escape(c.text); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func FuzzEscapedJSONHidesNothingAndMeansTheSame(f *testing.F) {
	f.Add("a\\\u202e\U000e0041\x1b\n\u009b")
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ToValidUTF8(text, "")
		quoted, err := json.Marshal(text)
		if err != nil {
			t.Fatal(err)
		}
		shown := safetext.Escape(string(quoted))
		if strings.ContainsFunc(shown, safetext.Hidden) {
			t.Fatalf("%q still hides something", shown)
		}
		var read string
		if err := json.Unmarshal([]byte(shown), &read); err != nil || read != text {
			t.Fatalf("%s reads as %q, %v; want %q", shown, read, err, text)
		}
	})
}
