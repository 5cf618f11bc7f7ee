package secret

import (
	"bytes"
	"slices"
	"strings"
)

const (
	// minCutBytes is the length from which a secret is cut out of other text. A shorter one would match by chance, so
	// it is replaced only where it is a whole string.
	minCutBytes = 8
	// minWholeStringBytes is the length below which even that would be chance.
	minWholeStringBytes = 4
)

// ordinaryWords are settings that reach a program through a variable, and are nobody's secret.
var ordinaryWords = strings.Fields(`true false null none auto enabled disabled default debug info warn warning error trace verbose
	test testing development staging production localhost 127.0.0.1 postgres password`)

func isOrdinary(value string) bool {
	return len(value) < minWholeStringBytes || slices.Contains(ordinaryWords, strings.ToLower(value))
}

// needles is what a Keeper looks for.
type needles struct {
	// long are cut out of any text, and short replaced where they are all of it.
	long, short [][]byte
}

func (n needles) isShort(text []byte) bool {
	return slices.ContainsFunc(n.short, func(short []byte) bool { return bytes.Equal(short, text) })
}

// mayHoldShort is a quick test of a JSON value, which writes a character either as itself or as an escape.
func (n needles) mayHoldShort(value []byte) bool {
	return slices.ContainsFunc(n.short, func(short []byte) bool { return bytes.Contains(value, short) || bytes.IndexByte(value, '\\') >= 0 })
}
