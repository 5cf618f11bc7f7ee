package worklimit

import (
	"regexp"
	"regexp/syntax"
	"strings"
)

// maxPatternBytes bounds what parsing a regular expression allocates, since each \pL stands for 5 KB of ranges.
const maxPatternBytes = 16 << 10

// Regexp is a regular expression that knows what matching costs.
type Regexp struct {
	*regexp.Regexp
	// width is about how many of its states can be live at one place in a text.
	width int
	// start is a word with which every match starts, or "".
	start string
}

// Matches is MatchString within a budget.
func (r *Regexp) Matches(budget *Budget, text string) bool {
	r.SpendFor(budget, text)
	return r.MatchString(text)
}

// SpendFor pays for matching a text, for a caller that then matches it by other means.
func (r *Regexp) SpendFor(budget *Budget, text string) {
	const usual = 32
	live := r.width
	if !strings.Contains(text, r.start) {
		live = 1
	}
	// Few texts keep all of a narrow pattern live, and none makes it slow. A wide one pays for the worst.
	budget.SpendEach(1+len(text)/32, 8+live+4*max(live-usual, 0))
}

// CompileRegexp spends for a program before it is built: x{1000} is a thousand copies of x.
func CompileRegexp(budget *Budget, text string) (*Regexp, error) {
	tree, err := ParseRegexp(budget, text)
	if err != nil {
		return nil, err
	}
	budget.SpendEach(ProgramSize(tree), 20)
	compiled, err := regexp.Compile(text)
	return &Regexp{compiled, width(tree), firstWord(tree)}, err
}

func firstWord(re *syntax.Regexp) string {
	if re.Op == syntax.OpLiteral && re.Flags&syntax.FoldCase == 0 {
		return string(re.Rune[:min(len(re.Rune), 8)])
	}
	for _, sub := range re.Sub {
		if (re.Op == syntax.OpConcat || re.Op == syntax.OpCapture) && sub.Op != syntax.OpWordBoundary {
			return firstWord(sub)
		}
	}
	return ""
}

var unicodeClass = regexp.MustCompile(`\\[pP]`)

// ParseRegexp is [syntax.Parse] within a budget.
func ParseRegexp(budget *Budget, text string) (*syntax.Regexp, error) {
	if len(text) > maxPatternBytes {
		Stop("a regular expression is longer than the limit of %d bytes", maxPatternBytes)
	}
	budget.Spend(10*len(text) + 2000*len(unicodeClass.FindAllStringIndex(text, -1)))
	return syntax.Parse(text, syntax.Perl)
}

// ProgramSize is about how many instructions a pattern compiles to.
func ProgramSize(re *syntax.Regexp) int {
	size := 1
	if re.Op == syntax.OpLiteral {
		size = len(re.Rune)
	}
	for _, sub := range re.Sub {
		size += ProgramSize(sub)
	}
	if re.Op == syntax.OpRepeat {
		size = 1 + (size-1)*max(re.Min, re.Max, 1)
	}
	return size
}

// width is the program's size, less the copies that can only be tried one after another, as in ^.{1,1000}$, and with
// only the start of each plain word.
func width(re *syntax.Regexp) int {
	if re.Op == syntax.OpLiteral {
		// A word is live in several places only where its first letter recurs.
		live := 0
		for _, r := range re.Rune {
			if r == re.Rune[0] {
				live++
			}
		}
		return live
	}
	if re.Op == syntax.OpRepeat {
		return 1 + width(re.Sub[0])*max(re.Min, re.Max, 1)
	}
	total, pinned := 1, false
	for i, sub := range re.Sub {
		if pinned && sub.Op == syntax.OpRepeat && ProgramSize(sub.Sub[0]) == 1 {
			total, pinned = total+2, sub.Min == sub.Max
			continue
		}
		total += width(sub)
		pinned = re.Op == syntax.OpConcat && (i == 0 && sub.Op == syntax.OpBeginText || pinned && len(sub.Sub) == 0)
	}
	return total
}

// Regexps compiles each pattern once.
type Regexps struct {
	Budget   *Budget
	compiled map[string]*Regexp
}

// Compile returns the pattern, and spends from Budget if it is new.
func (r *Regexps) Compile(text string) (*Regexp, error) {
	if known := r.compiled[text]; known != nil {
		return known, nil
	}
	pattern, err := CompileRegexp(r.Budget, text)
	if err != nil {
		return nil, err
	}
	if r.compiled == nil {
		r.compiled = map[string]*Regexp{}
	}
	r.compiled[text] = pattern
	return pattern, nil
}
