package strictyaml

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// The parser follows YAML 1.1. It ends a value in brackets at a "?", takes U+2028 and U+2029 for line breaks, and
// refuses two of JSON's escapes and most characters in an anchor's name. A mask hides those from it, character for
// character so that positions hold, and is removed from each value. It holds the anchors' names that were replaced, by
// their replacements.
type mask map[string]string

// The substitutes are noncharacters, which Unicode reserves for a program's own use and [Reader.Decode] refuses.
const (
	hidden          = "?\u2028\u2029\ufffe\uffff%:\t"
	firstSubstitute = '\ufdd0'
	colon           = string(firstSubstitute + 6)
	tab             = string(firstSubstitute + 7)
	backslash       = string(firstSubstitute + 8)
	// spaced comes before a colon that was given a space.
	spaced = string(firstSubstitute + 9)
	// escaped comes before any other character, which is moved to a plane for private use.
	escaped      = string(firstSubstitute + 10)
	privatePlane = 0xf0000
)

func isSubstitute(c rune) bool { return c >= firstSubstitute && c <= firstSubstitute+10 }

// escape hides one character from the parser.
func escape(character string) string { return escaped + string([]rune(character)[0]+privatePlane) }

var (
	hide = strings.NewReplacer("?", "\ufdd0", "\u2028", "\ufdd1", "\u2029", "\ufdd2", "\ufffe", "\ufdd3", "\uffff", "\ufdd4", "%", "\ufdd5",
		`\\`, `\\`, `\/`, backslash+"/", `\u`, backslash+"u", `\U`, backslash+"U")
	unspace = strings.NewReplacer(spaced+": ", ":", spaced, "")
	// leadingColon matches one that starts a value, as in [::1].
	leadingColon      = regexp.MustCompile(`(?:[\[{,]\s*|: +):[^\s,\[\]{}]`)
	anchorName        = regexp.MustCompile(`[&*][^\s,\[\]{}"'\\]+`)
	unsupportedAnchor = regexp.MustCompile(`&([\w-]*[^\w\s,\[\]{}"'\\&-][^\s,\[\]{}"'\\]*)\s`)
	maskedText        = regexp.MustCompile(backslash + `(?:/|u[dD][89abAB]\w\w` + backslash + `u\w{4}|u\w{4}|U\w{8})|[\x{fdd0}-\x{fdd8}]|` + escaped + `.`)
	substitutes       = regexp.MustCompile(`[\x{fdd0}-\x{fdda}]`)

	keyWithoutSpace = regexp.MustCompile(`([{,]\s*(?:[^\s"',:\[\]{}]|:+[^\s"',:\[\]{}])+:*):([\[{"'])`)
	plainValue      = regexp.MustCompile(`([{,]\s*[\w.$-]+: +)([^\s"'\[{&*#,}][^,{}\[\]#\n]*)`)
	quotedText      = regexp.MustCompile(`\B"[^"]*"|\B'[^']*'`)
	harmlessTabs    = regexp.MustCompile(`(?m)^[ \t]+(?:#|$)|^ *(?:-[ \t]+)+`)
	firstTab        = regexp.MustCompile(`( \|[-+]?\n+ +)\t( *)`)
)

// fixCommonMistakes rewrites what the parser refuses though its meaning is plain: {a:[b]}, {if: a ? b : c}, and tabs on an empty
// line, before a comment, after a dash or at the start of a block.
func fixCommonMistakes(text string) string {
	text = plainValue.ReplaceAllStringFunc(text, func(found string) string {
		key, value, _ := strings.Cut(found, ":")
		// Any other colon may be a key whose comma is missing, and reading it as text would drop a floor or a limit.
		if bare := quotedText.ReplaceAllString(value, ""); strings.Count(bare, ": ") > strings.Count(bare, " ? ") {
			return found
		}
		return key + ":" + strings.ReplaceAll(value, ": ", colon+" ")
	})
	// Twice, because the brace that ends one match can start the next.
	for range 2 {
		text = keyWithoutSpace.ReplaceAllString(text, "${1}"+spaced+": $2")
	}
	return harmlessTabs.ReplaceAllStringFunc(firstTab.ReplaceAllString(text, "${1} ${2}"+tab), strings.NewReplacer("\t", " ").Replace)
}

func newMask(text string) (string, mask) {
	m := mask{}
	// An anchor stands where a value can start.
	unsupported := slices.DeleteFunc(unsupportedAnchor.FindAllStringSubmatchIndex(text, 2*MaxMarks), func(at []int) bool {
		before := strings.TrimRight(text[:at[0]], " \t")
		return before != "" && !strings.ContainsAny(before[len(before)-1:], "[{,\n") &&
			(len(before) == at[0] || !strings.ContainsAny(before[len(before)-1:], ":-"))
	})
	if len(unsupported) > 0 {
		names, taken, count := map[string]string{}, map[string]bool{}, int64(0)
		rename(text, func(name string) string { taken[name] = true; return "" })
		for _, at := range unsupported {
			for name := text[at[2]:at[3]]; names[name] == ""; count++ {
				if plain := fmt.Sprintf("%0*s", utf8.RuneCountInString(name), strconv.FormatInt(count, 36)); !taken[plain] {
					names[name], m[plain] = plain, name
				}
			}
		}
		text = rename(text, func(name string) string { return names[name] })
	}
	return leadingColon.ReplaceAllStringFunc(hide.Replace(text), func(found string) string {
		return found[:1] + strings.Replace(found[1:], ":", colon, 1)
	}), m
}

// rename replaces the names of anchors and aliases, except those for which to returns "".
func rename(text string, to func(string) string) string {
	return anchorName.ReplaceAllStringFunc(text, func(found string) string {
		if name := to(found[1:]); name != "" {
			return found[:1] + name
		}
		return found
	})
}

// remove returns a value as it was written. In double quotes it reads the hidden escapes, and reports a bad one.
func (m mask) remove(value string, escapes bool) (text string, ok bool) {
	if len(m) > 0 {
		value = rename(value, func(name string) string { return m[name] })
	}
	if ok = true; !strings.ContainsFunc(value, isSubstitute) {
		return value, ok
	}
	return maskedText.ReplaceAllStringFunc(unspace.Replace(value), func(found string) string {
		first, _ := utf8.DecodeRuneInString(found)
		if strings.HasPrefix(found, escaped) {
			return string([]rune(found)[1] - privatePlane)
		} else if !strings.HasPrefix(found, backslash) {
			return string([]rune(hidden)[first-firstSubstitute])
		}
		if found = strings.ReplaceAll(found, backslash, `\`); !escapes {
			return found
		}
		if text, err := strconv.Unquote(`"` + found + `"`); err == nil {
			return text
		}
		text, err := jsontext.AppendUnquote(nil, `"`+found+`"`)
		ok = ok && err == nil
		return string(text)
	}), ok
}
