package cli

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/countersign-gate/countersign/internal/base/safetext"
	"github.com/countersign-gate/countersign/internal/config/strictyaml"
	"github.com/countersign-gate/countersign/internal/config/workspace"
)

// problems prints each problem as a compiler would, with its line and a caret.
func (p *printer) problems(severity string, problems []workspace.Problem) {
	files := map[string][]string{}
	for _, problem := range problems {
		p.linef("%s:%d:%d: %s: %s", problem.File, problem.Line, problem.Column, severity, problem.Message)
		if _, read := files[problem.File]; !read {
			files[problem.File] = sourceLines(problem.File)
		}
		number := strconv.Itoa(problem.Line)
		margin := strings.Repeat(" ", len(number))
		if lines := files[problem.File]; problem.Line >= 1 && problem.Line <= len(lines) && !holdsCredential(problem, lines[problem.Line-1]) {
			before, after := excerpt(lines[problem.Line-1], problem.Column)
			p.linef("  %s | %s%s", number, before, after)
			p.linef("  %s | %s^", margin, strings.Repeat(" ", cells(safetext.Escape(before))))
		}
		if problem.Hint != "" {
			p.linef("  %s = %s", margin, problem.Hint)
		}
		p.linef("")
	}
}

// holdsCredential keeps a line out of what is printed, which may be a CI log.
func holdsCredential(problem workspace.Problem, line string) bool {
	isLiteral := func(found string) bool { return !strings.HasPrefix(found, "{") }
	return strings.Contains(problem.Message, "stored in the database") || slices.ContainsFunc(workspace.CredentialsIn("", line), isLiteral)
}

// sourceLines reads a file again as the loader did. It returns nothing for one that cannot be, such as a pipe.
func sourceLines(name string) []string {
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	sources, err := workspace.Read(disk{}, name)
	if err != nil {
		return nil
	}
	var reader strictyaml.Reader
	text := reader.Decode(name, sources[0].Data)
	if reader.Err() != nil {
		text = strings.ReplaceAll(string(sources[0].Data), "\r\n", "\n")
	}
	return strings.Split(text, "\n")
}

// excerpt cuts a line at a column, and keeps what is near.
func excerpt(line string, column int) (before, after string) {
	const near = 70
	runes := []rune(line)
	at := min(max(column-1, 0), len(runes))
	before, after = string(runes[max(at-near, 0):at]), string(runes[at:min(at+near, len(runes))])
	if at > near {
		before = "…" + before
	}
	if at+near < len(runes) {
		after += "…"
	}
	return before, after
}
