// Package plaintext turns what an editor or a shell saved into UTF-8. A byte order mark is dropped, and selects UTF-16
// if it is one of those. All other bytes pass unchanged, so that whoever parses them can refuse invalid UTF-8.
package plaintext

import (
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

func decoder() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

// Reader decodes a stream. It waits for the first three bytes, so it does not suit a terminal's prompt.
func Reader(r io.Reader) io.Reader { return transform.NewReader(r, decoder()) }

// Bytes decodes data. What starts with ASCII has no mark, and is not copied.
func Bytes(data []byte) []byte {
	if len(data) == 0 || data[0] < 0x80 {
		return data
	}
	// Neither the UTF-16 decoders nor Nop fail on complete input.
	text, _, _ := transform.Bytes(decoder(), data)
	return text
}
