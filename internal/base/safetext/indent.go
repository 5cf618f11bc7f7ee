package safetext

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"
)

// Indent writes JSON over several lines, unless that would add more than about 256 KiB of line breaks and spaces. A deep
// value would be mostly spaces, and a browser takes many seconds to lay out a long one.
func Indent(value jsontext.Value) string {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(value), jsontext.AllowInvalidUTF8(true))
	for added := 0; added < 256<<10; added += 1 + 2*decoder.StackDepth() {
		if _, err := decoder.ReadToken(); err != nil {
			value = value.Clone()
			_ = value.Indent(jsontext.WithIndent("  "))
			break
		}
	}
	return string(value)
}
