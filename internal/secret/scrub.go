package secret

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"slices"
)

const (
	redacted = "[redacted]"
	// maxLayers is how many escapings, one inside another, are undone.
	maxLayers = 6
)

// Scrub replaces every remembered secret with [redacted]: as it is, in base64, or under URL or JSON escapes. Scrub a
// message before clipping it, because half a secret is not recognised. A short secret is not cut out of other text.
func (k *Keeper) Scrub(text string) string {
	if scrubbed, changed := scrub(k.remembered(), []byte(text)); changed {
		return string(scrubbed)
	}
	return text
}

func scrub(needles needles, text []byte) (scrubbed []byte, changed bool) {
	if needles.isShort(text) {
		return []byte(redacted), true
	}
	spans := find(needles.long, text, maxLayers)
	if len(spans) == 0 {
		return text, false
	}
	kept := 0
	for _, s := range spans {
		scrubbed = append(append(scrubbed, text[kept:s.start]...), redacted...)
		kept = s.end
	}
	return append(scrubbed, text[kept:]...), true
}

type span struct{ start, end int }

// find returns where the needles and our own credentials are under up to so many layers of escapes, in order and without overlaps.
func find(needles [][]byte, text []byte, layers int) []span {
	s := search{needles: needles}
	return s.in(text, layers)
}

type search struct {
	needles [][]byte
	// barren holds the texts in which nothing was found. Escapings mostly commute, so without it the work would
	// double with each layer.
	barren []visit
}

type visit struct {
	hash   uint64
	layers int
}

var visitSeed = maphash.MakeSeed()

func (s *search) in(text []byte, layers int) []span {
	spans := appendOwnCredentials(nil, text)
	for _, needle := range s.needles {
		spans = appendMatches(spans, text, needle)
	}
	if layers == 0 {
		return merge(spans)
	}
	for _, e := range escapings {
		undone := e.undo(text)
		if undone == nil {
			continue
		}
		here := visit{maphash.Bytes(visitSeed, undone), layers}
		if slices.Contains(s.barren, here) {
			continue
		}
		inner := s.in(undone, layers-1)
		if len(inner) == 0 {
			s.barren = append(s.barren, here)
		}
		e.locate(text, inner)
		spans = append(spans, inner...)
	}
	return merge(spans)
}

func appendMatches(spans []span, text, needle []byte) []span {
	for at := 0; ; at++ {
		next := bytes.Index(text[at:], needle)
		if next < 0 {
			return spans
		}
		at += next
		spans = append(spans, span{at, at + len(needle)})
	}
}

func merge(spans []span) []span {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	merged := spans[:0]
	for _, s := range spans {
		if last := len(merged) - 1; last >= 0 && s.start < merged[last].end {
			merged[last].end = max(merged[last].end, s.end)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}
