// Package strictyaml reads YAML that people write and that must mean exactly what it says. Scalars stay source text
// until a caller declares their type, and every problem has a position.
package strictyaml

import (
	"fmt"
	"slices"
	"strings"
)

// Problem is one thing wrong with a file. Line and Column start at 1.
type Problem struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Column  int    `json:"column"`
	Message string `json:"message"`
	Hint    string `json:"hint,omitempty"`
}

// String returns `file:line:col: message (hint)`.
func (p Problem) String() string {
	text := fmt.Sprintf("%s:%d:%d: %s", p.File, p.Line, p.Column, p.Message)
	if p.Hint != "" {
		text += " (" + p.Hint + ")"
	}
	return text
}

// Problems is the error that reading a file returns.
type Problems []Problem

// Error gives each problem a line.
func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// Position is a place in a file.
type Position struct {
	File         string
	Line, Column int
}

// Problem returns a problem at this position.
func (p Position) Problem(message, hint string) Problem {
	return Problem{File: p.File, Line: p.Line, Column: p.Column, Message: message, Hint: hint}
}

// String returns `file:line:col`.
func (p Position) String() string { return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column) }

// Suggest returns a hint for a word that is not among the known ones: the nearest of them, or else the choices.
func Suggest(word string, known []string) string {
	const mostListed, longestTypo = 16, 128
	known = slices.Sorted(slices.Values(known))
	best, bestDistance := "", max(1, min(3, len(word)/3))+1
	for _, candidate := range known {
		if len(word) > longestTypo || len(candidate) > longestTypo {
			continue
		}
		if d := editDistance(strings.ToLower(word), strings.ToLower(candidate)); d < bestDistance {
			best, bestDistance = candidate, d
		}
	}
	switch {
	case best != "":
		return fmt.Sprintf("did you mean %q?", best)
	case len(known) == 0:
		return "none is defined"
	case len(known) > mostListed:
		known = append(known[:mostListed], "…")
	}
	return "choose from " + strings.Join(known, ", ")
}

// editDistance counts insertions, deletions, replacements and swaps of neighbours.
func editDistance(a, b string) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, previous, row = previous, row, older
		row[0] = i + 1
		for j := range len(b) {
			replace := previous[j]
			if a[i] != b[j] {
				replace++
			}
			row[j+1] = min(replace, previous[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
