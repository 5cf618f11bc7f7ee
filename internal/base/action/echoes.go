package action

import (
	"bytes"
	"net/url"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// shortestEcho is the shortest value that is looked for in other text. Less would mask everything.
	shortestEcho = 3
	// clippedEcho is how much of a value's start is enough to mask it where a message has truncated it.
	clippedEcho = 16
)

// echoes finds any of many values in a text, at the cost of one binary search where one may start.
type echoes struct {
	text []byte
	// sorted holds each echo once. starts has a bit for the first bytes of each, which rules most places out.
	sorted []echo
	starts []uint64
}

type echo struct {
	from, to uint32
	// prefixes has bit n set if the echo's first n bytes are an echo too, for n below [clippedEcho].
	prefixes uint16
}

func (e *echoes) bytesOf(one echo) []byte { return e.text[one.from:one.to] }

// add adds each spelling in which a summary, a URL or an error message may repeat a value.
func (e *echoes) add(value string) {
	all := []string{value, strings.ToLower(value), strings.ToUpper(value)}
	if strings.ContainsFunc(value, mayBeEscaped) {
		inGo := strconv.Quote(value)
		inGo = inGo[1 : len(inGo)-1]
		inJSON, _ := jsontext.AppendQuote(nil, value)
		all = append(all, strings.Join(strings.Fields(value), " "), url.QueryEscape(value), url.PathEscape(value),
			inGo, singleQuoted.Replace(inGo), string(inJSON[1:len(inJSON)-1]))
	}
	for i, spelling := range all {
		if from := len(e.text); len(spelling) >= shortestEcho && !slices.Contains(all[:i], spelling) {
			e.text = append(e.text, spelling...)
			e.sorted = append(e.sorted, echo{from: uint32(from), to: uint32(len(e.text))})
		}
	}
}

func mayBeEscaped(r rune) bool {
	return (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && r != '-' && r != '_' && r != '.'
}

// singleQuoted turns Go's escapes into those of the schema validator's messages.
var singleQuoted = strings.NewReplacer(`\"`, `"`, `'`, `\'`)

// index makes what was added ready for [echoes.at].
func (e *echoes) index() {
	slices.SortFunc(e.sorted, func(a, b echo) int { return bytes.Compare(e.bytesOf(a), e.bytesOf(b)) })
	e.sorted = slices.CompactFunc(e.sorted, func(a, b echo) bool { return bytes.Equal(e.bytesOf(a), e.bytesOf(b)) })
	e.starts = make([]uint64, min(len(e.sorted), 1<<14))
	var before echo
	for i := range e.sorted {
		one := &e.sorted[i]
		text := e.bytesOf(*one)
		one.prefixes = before.prefixes & upTo(commonLength(text, e.bytesOf(before)))
		if len(text) < clippedEcho {
			one.prefixes |= 1 << len(text)
		}
		word, bit := e.startBit(text)
		e.starts[word] |= bit
		before = *one
	}
}

// upTo has the bits for the lengths up to and with n.
func upTo(n int) uint16 { return uint16(1<<(min(n, clippedEcho)+1) - 1) }

func (e *echoes) startBit(text []byte) (word int, bit uint64) {
	hash := (uint32(text[0]) | uint32(text[1])<<8 | uint32(text[2])<<16) * 0x9e3779b1
	return int(uint64(hash>>6) * uint64(len(e.starts)) >> 26), 1 << (hash >> 12 & 63)
}

func commonLength(a, b []byte) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// at returns the length of the longest echo that text starts with. A shorter one would leave its end in view.
func (e *echoes) at(text []byte) (length int) {
	if len(text) < shortestEcho {
		return 0
	}
	if word, bit := e.startBit(text); e.starts[word]&bit == 0 {
		return 0
	}
	// The echo that agrees longest is one of the two that sort next to the text.
	next := sort.Search(len(e.sorted), func(i int) bool { return bytes.Compare(e.bytesOf(e.sorted[i]), text) > 0 })
	for _, near := range e.sorted[max(next-1, 0):min(next+1, len(e.sorted))] {
		same := commonLength(text, e.bytesOf(near))
		for same > 0 && same < clippedEcho && near.prefixes&(1<<same) == 0 {
			same--
		}
		length = max(length, same)
	}
	return length
}
