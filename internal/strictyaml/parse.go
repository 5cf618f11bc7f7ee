package strictyaml

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

// The limits keep a hostile file cheap. Weight is about a byte of text, with aliases expanded.
const (
	maxDepth    = 100
	maxKeys     = 10_000
	maxKeyBytes = 512
	maxWeight   = 32 << 20
	nodeWeight  = 16
)

// Parse returns the documents of decoded text, leaving out the empty ones and those with a problem.
func (r *Reader) Parse(file, text string) []*Node {
	var roots []*Node
	for _, doc := range splitDocuments(text) {
		b := builder{Reader: r, document: doc, file: file, anchors: map[string]*Node{}}
		if root := b.parse(); root != nil {
			roots = append(roots, root)
		}
		if r.Full() {
			break
		}
	}
	return roots
}

// builder turns one document into nodes.
type builder struct {
	*Reader
	document
	file    string
	anchors map[string]*Node
	failed  bool
}

func (b *builder) position(t *token.Token) Position {
	if t == nil || t.Position == nil {
		return Position{b.file, b.offset + 1, 1}
	}
	return Position{b.file, b.offset + max(1, t.Position.Line), max(1, t.Position.Column)}
}

func (b *builder) fail(t *token.Token, message, hint string) {
	b.failed = true
	b.Add(b.position(t).Problem(message, hint))
}

// badIndent reports a line that is indented with anything but spaces.
func (b *builder) badIndent(t *token.Token) bool {
	line := b.position(t).Line - b.offset - 1
	if line >= len(b.lines) {
		return false
	}
	switch rest := strings.TrimLeft(b.lines[line], " "); {
	case strings.HasPrefix(rest, "\t"):
		b.fail(t, "this line is indented with a tab", "YAML indents with spaces only")
	case strings.HasPrefix(rest, "\u00a0"):
		b.fail(t, "this line is indented with a non-breaking space", "replace it with plain spaces")
	default:
		return false
	}
	return true
}

// failNonBreakingSpace points at the space, which text copied from a web page often has after a key.
func (b *builder) failNonBreakingSpace(t *token.Token) {
	at := b.position(t)
	for i := at.Line - b.offset - 1; i < len(b.lines); i++ {
		if before, _, found := strings.Cut(b.lines[i], ":\u00a0"); found {
			at = Position{b.file, b.offset + i + 1, utf8.RuneCountInString(before) + 2}
			break
		}
	}
	b.failed = true
	b.Add(at.Problem("a non-breaking space follows this colon", "replace it with a plain space"))
}

func (b *builder) parse() (root *Node) {
	defer func() {
		// The parser is not ours, and a file must never take the server down.
		if cause := recover(); cause != nil {
			root = nil
			b.fail(nil, "this document is not valid YAML", "check its brackets, quotes and indentation")
		}
	}()
	text := strings.Join(b.lines, "\n") + "\n"
	if tooManyTabs(text) {
		b.fail(nil, "this document has thousands of tabs in a row", "remove them")
		return nil
	}
	tokens := lexer.Tokenize(maskColons(text))
	if b.screen(tokens); b.failed {
		return nil
	}
	parsed, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		b.syntaxError(err)
		return nil
	}
	for _, doc := range parsed.Docs {
		if doc.Body == nil {
			continue
		}
		if root != nil {
			b.fail(doc.Body.GetToken(), "a second document starts here", "put --- on a line of its own")
		}
		root = b.build(doc.Body, "the document", 0)
	}
	if b.failed {
		return nil
	}
	return root
}

func (b *builder) syntaxError(err error) {
	const hint = "check the indentation, and quote text that holds any of : # [ ] { } , or starts with * & ! % @"
	var syntax yaml.Error
	if !errors.As(err, &syntax) {
		b.fail(nil, "not valid YAML: "+Clip(err.Error()), hint)
	} else if !b.badIndent(syntax.GetToken()) {
		b.fail(syntax.GetToken(), "not valid YAML: "+Clip(syntax.GetMessage()), hint)
	}
}

// screen refuses, before the parser runs, what it would misread or take quadratic time over.
func (b *builder) screen(tokens token.Tokens) {
	type level struct{ column, keys int }
	var block []level
	var paths paths
	// braces says, for each open bracket, whether it is a brace.
	var braces []bool
	empty, column := 0, 0
	for _, t := range tokens {
		t.Value = unmaskColons(t.Value)
		switch t.Type {
		case token.StringType:
			inBlock := t.PreviousType() == token.LiteralType || t.PreviousType() == token.FoldedType ||
				t.PreviousType() == token.CommentType && t.Prev.Prev != nil && t.Prev.Prev.Indicator == token.BlockScalarIndicator
			if !inBlock && strings.Contains(t.Value, ":\u00a0") {
				b.failNonBreakingSpace(t)
			}
			// The lexer would drop the tab, and join the words.
			if !inBlock && strings.Contains(strings.TrimSpace(t.Origin), "\t") {
				b.fail(t, "this value holds a tab", "use spaces, or put quotes around the value")
			}
		case token.TagType:
			b.fail(t, fmt.Sprintf("YAML reads %q as a tag", Clip(t.Value)),
				"put single quotes around a value that starts with !")
		case token.MappingKeyType, token.DirectiveType, token.DocumentHeaderType, token.DocumentEndType:
			b.fail(t, fmt.Sprintf("YAML gives %q a special meaning here", Clip(t.Value)), "put quotes around the value")
		case token.SequenceStartType, token.MappingStartType:
			braces = append(braces, t.Type == token.MappingStartType)
		case token.SequenceEndType, token.MappingEndType:
			braces = braces[:max(0, len(braces)-1)]
		}
		flow := len(braces)
		isKey := t.NextType() == token.MappingValueType
		if flow == 0 && (isKey || t.Type == token.SequenceEntryType) && !b.badIndent(t) {
			for len(block) > 0 && block[len(block)-1].column > t.Position.Column {
				block = block[:len(block)-1]
			}
			if len(block) == 0 || block[len(block)-1].column < t.Position.Column {
				block = append(block, level{column: t.Position.Column})
			}
			if column = t.Position.Column; isKey {
				block[len(block)-1].keys++
			}
		}
		if lacksValue(t, column, flow > 0, flow > 0 && braces[flow-1]) {
			empty++
		}
		switch paths.add(t, isKey, flow+len(block)); {
		case empty > maxEmptyValues:
			b.fail(t, fmt.Sprintf("more than %d keys and items of this document have no value", maxEmptyValues), "give each one, or write null")
		case paths.total > maxPathBytes:
			b.fail(t, fmt.Sprintf("the keys above this document's values add up to more than %d MiB", maxPathBytes>>20), "shorten or flatten them")
		case flow+len(block) > maxDepth:
			b.fail(t, fmt.Sprintf("the file is nested deeper than %d levels", maxDepth), "flatten it")
		case isKey && len(t.Value) > maxKeyBytes:
			b.fail(t, fmt.Sprintf("this key is longer than %d bytes", maxKeyBytes), "shorten it")
		case len(block) > 0 && block[len(block)-1].keys > maxKeys:
			b.fail(t, fmt.Sprintf("this mapping has more than %d keys", maxKeys), "split it over several documents")
		}
		if b.failed {
			return
		}
	}
}

func (b *builder) build(source ast.Node, name string, depth int) *Node {
	t := source.GetToken()
	n := &Node{Position: b.position(t), name: name}
	before := b.weight
	switch source := source.(type) {
	case *ast.AnchorNode:
		n = b.build(source.Value, name, depth)
		b.anchors[source.Name.GetToken().Value] = n
		return n
	case *ast.AliasNode:
		target, ok := b.anchors[source.Value.GetToken().Value]
		if !ok {
			b.fail(t, fmt.Sprintf("YAML reads %q as an alias, and no anchor above it in this document has that name",
				Clip("*"+source.Value.GetToken().Value)), "put quotes around a value that starts with *")
			return n
		}
		*n = *target
		n.name, n.alias = name, true
		b.weight += target.weight
	case *ast.MappingNode:
		n.Kind, n.Flow = Mapping, source.IsFlowStyle
		b.fill(n, source.Values, depth)
	case *ast.MappingValueNode:
		n.Kind = Mapping
		b.fill(n, []*ast.MappingValueNode{source}, depth)
	case *ast.SequenceNode:
		n.Kind, n.Flow = List, source.IsFlowStyle
		for _, value := range source.Values {
			item := b.build(value, "an item of "+name, depth+1)
			n.Items, n.height = append(n.Items, item), max(n.height, item.height+1)
		}
	case *ast.NullNode:
		if t.Type != token.ImplicitNullType {
			n.Text = t.Value
		}
	case *ast.LiteralNode:
		n.Kind, n.Text, n.Quoted = Scalar, source.Value.Value, true
	default:
		n.Kind, n.Text = Scalar, t.Value
		n.Quoted = t.Type == token.SingleQuoteType || t.Type == token.DoubleQuoteType
		if !n.Quoted && strings.IndexAny(n.Text, "“”‘’„") == 0 {
			b.fail(t, "this value starts with a curly quote, which YAML takes for text", `use straight quotes: " or '`)
		}
	}
	b.weight += nodeWeight + len(n.Text)
	n.weight = b.weight - before
	if !b.failed && (b.weight > maxWeight || depth+n.height > maxDepth) {
		b.fail(t, "the file is too large or too deep with its aliases expanded",
			fmt.Sprintf("keep it within %d MiB, counting %d bytes more for each value, and %d levels", maxWeight>>20, nodeWeight, maxDepth))
	}
	return n
}

// fill reads a mapping's entries. Those that `<<` merges in give way to the mapping's own.
func (b *builder) fill(n *Node, entries []*ast.MappingValueNode, depth int) {
	seen := make(map[string]*Node, len(entries))
	var merged []*Node
	for _, entry := range entries {
		if b.failed {
			return
		}
		key := b.build(entry.Key, "a key", depth+1)
		if key.Kind == Null && key.Text != "" {
			key.Kind = Scalar
		}
		value := b.build(entry.Value, fmt.Sprintf("%q", Clip(key.Text)), depth+1)
		if value.Kind == Null {
			value.Position = key.Position
		}
		switch first := seen[key.Text]; {
		case key.Kind != Scalar:
			b.fail(entry.Key.GetToken(), "a key must be text", "check the brackets and colons on this line")
		case first != nil:
			b.fail(entry.Key.GetToken(), fmt.Sprintf("%q is set twice", key.Text),
				fmt.Sprintf("it is also on line %d; keep one", first.Line))
		case entry.Key.IsMergeKey() && value.Kind == List:
			merged = value.Items
		case entry.Key.IsMergeKey():
			merged = []*Node{value}
		default:
			n.Fields = append(n.Fields, Field{key, value})
		}
		seen[key.Text], n.height = key, max(n.height, value.height+1)
	}
	if !n.Flow && len(entries) > 0 {
		n.Position = b.position(entries[0].Key.GetToken())
	}
	for _, other := range merged {
		if other.Kind != Mapping && !b.failed {
			b.fail(entries[0].Key.GetToken(), "<< merges only mappings", "give it the alias of one")
		}
		for _, field := range other.Fields {
			if seen[field.Key.Text] == nil {
				seen[field.Key.Text] = field.Key
				n.Fields, n.merged = append(n.Fields, field), n.merged+1
			}
		}
	}
}
