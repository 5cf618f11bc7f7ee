package safetext

import "strings"

// Clip cuts text that is longer than most bytes, between characters, and marks the cut.
func Clip(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "…"
}
