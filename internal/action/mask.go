package action

import (
	"bytes"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Masked stands in for a sensitive value.
const Masked = "••••••"

const maskedJSON = `"` + Masked + `"`

const (
	// shortestEcho is the shortest value that is looked for in other text. Less would mask everything.
	shortestEcho = 3
	// clippedEcho is how much of a value's start gives it away where a message has cut it short.
	clippedEcho = 16
)

// Mask hides an action's sensitive parameters, and their echoes in other text. The zero Mask hides nothing.
type Mask struct {
	paths paths
	// blind says that the values are not known, so that any document may repeat them.
	blind bool
	// echoes is sorted, and starts holds the part of each that gives it away.
	echoes []string
	starts map[string]bool
}

// NewMask makes the mask for what the names and paths lead to in some parameters objects.
func NewMask(names []string, versions ...jsontext.Value) Mask {
	m := Mask{paths: pathsOf(names)}
	for _, parameters := range versions {
		for _, value := range ValuesAt(names, parameters) {
			rewriteLeaves(value, func(text string) string {
				m.echoes = append(m.echoes, spellings(text)...)
				return text
			}, false)
		}
	}
	m.echoes = slices.DeleteFunc(m.echoes, func(echo string) bool { return len(echo) < shortestEcho })
	slices.Sort(m.echoes)
	m.echoes, m.starts = slices.Compact(m.echoes), map[string]bool{}
	for _, echo := range m.echoes {
		m.starts[echo[:min(len(echo), clippedEcho)]] = true
	}
	return m
}

// BlindMask hides every parameter and every document, for where it is not known which values are sensitive.
func BlindMask(versions ...jsontext.Value) Mask {
	m := NewMask([]string{AnyStep}, versions...)
	m.blind = true
	return m
}

// spellings returns the ways in which a summary, a URL or an error message repeats a value.
func spellings(text string) []string {
	inGo := strconv.Quote(text)
	inGo = inGo[1 : len(inGo)-1]
	inJSON, _ := jsontext.AppendQuote(nil, text)
	return []string{
		text, strings.ToLower(text), strings.ToUpper(text), strings.Join(strings.Fields(text), " "), url.QueryEscape(text), url.PathEscape(text),
		inGo, singleQuoted.Replace(inGo), string(inJSON[1 : len(inJSON)-1]),
	}
}

// singleQuoted turns Go's escapes into those of the schema validator's messages.
var singleQuoted = strings.NewReplacer(`\"`, `"`, `'`, `\'`)

// Empty reports whether the mask hides nothing.
func (m Mask) Empty() bool { return len(m.paths) == 0 }

// Members splits a JSON object. Anything else has none.
func Members(object jsontext.Value) map[string]jsontext.Value {
	members := map[string]jsontext.Value{}
	if object.Kind() == '{' {
		_ = json.Unmarshal(object, &members)
	}
	return members
}

// Object joins members into a frozen JSON object.
func Object(members map[string]jsontext.Value) (jsontext.Value, error) {
	object, err := json.Marshal(members)
	if err != nil {
		return nil, err
	}
	return Freeze(object)
}

// Text masks the echoes in a text.
func (m Mask) Text(text string) string {
	if len(m.echoes) == 0 {
		return text
	}
	var masked strings.Builder
	for text != "" {
		length := m.echoAt(text)
		if length > 0 {
			masked.WriteString(Masked)
		} else {
			_, length = utf8.DecodeRuneInString(text)
			masked.WriteString(text[:length])
		}
		text = text[length:]
	}
	return strings.ToValidUTF8(masked.String(), "")
}

// echoAt returns the length of the longest echo that text starts with. A shorter one would leave its end in view.
func (m Mask) echoAt(text string) int {
	length := min(len(text), clippedEcho)
	for length >= shortestEcho && !m.starts[text[:length]] {
		length--
	}
	if length < shortestEcho {
		return 0
	} else if length < clippedEcho {
		return length
	}
	// The echo that agrees longest is one of the two that sort next to the text.
	at, _ := slices.BinarySearch(m.echoes, text)
	for _, echo := range m.echoes[max(at-1, 0):min(at+1, len(m.echoes))] {
		same := 0
		for same < min(len(text), len(echo)) && text[same] == echo[same] {
			same++
		}
		length = max(length, same)
	}
	return length
}

// JSON masks the echoes in a document's names, strings and numbers.
func (m Mask) JSON(document jsontext.Value) jsontext.Value {
	if m.blind && document != nil {
		return jsontext.Value(maskedJSON)
	}
	if len(m.echoes) == 0 || document == nil {
		return document
	}
	return rewriteLeaves(document, m.Text, true)
}

// Parameters masks the sensitive values of a parameters object. The others stay exact, since a person approves them.
func (m Mask) Parameters(parameters jsontext.Value) jsontext.Value {
	if parameters.Kind() != '{' {
		return parameters
	}
	return m.paths.mask(parameters)
}

// Reaches reports whether a parameter is sensitive, or holds a value that is.
func Reaches(names []string, name string, value jsontext.Value) bool {
	rest, arrived := pathsOf(names).into(name, false)
	return arrived || !bytes.Equal(rest.mask(value), value)
}

// RewriteText passes each string and number of a document, which may be nil, through rewrite.
func RewriteText(document jsontext.Value, rewrite func(string) string) jsontext.Value {
	if document == nil {
		return nil
	}
	return rewriteLeaves(document, rewrite, false)
}

// rewriteLeaves passes each string and number through rewrite, and the members' names too if asked.
func rewriteLeaves(document jsontext.Value, rewrite func(string) string, names bool) jsontext.Value {
	var out bytes.Buffer
	decoder := jsontext.NewDecoder(bytes.NewReader(document), jsontext.AllowDuplicateNames(true))
	encoder := jsontext.NewEncoder(&out, jsontext.AllowDuplicateNames(true))
	for {
		container, count := decoder.StackIndex(decoder.StackDepth())
		token, err := decoder.ReadToken()
		if err != nil {
			break
		}
		if kind, isName := token.Kind(), container == '{' && count%2 == 0; (kind == '"' || kind == '0') && (names || !isName) {
			if text := token.String(); rewrite(text) != text {
				token = jsontext.String(rewrite(text))
			}
		}
		if encoder.WriteToken(token) != nil {
			break
		}
	}
	// Two names may have become the same.
	if rewritten := jsontext.Value(bytes.TrimSpace(out.Bytes())); rewritten.IsValid() {
		return rewritten
	}
	return jsontext.Value(maskedJSON)
}
