package importer

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/countersign-gate/countersign/internal/base/plaintext"
	"github.com/countersign-gate/countersign/internal/config/workspace"
)

// versionDirective is taken out, because the parser refuses any version but 1.1.
var versionDirective = regexp.MustCompile(`(?m)^%YAML[ \t].*$`)

// readDocument reads third-party JSON or YAML. It refuses only what is not valid, whereas the workspace file's reader
// also refuses what is likely to be a mistake.
func readDocument(document workspace.Source) (*node, error) {
	if len(document.Data) > MaxDocumentBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB: take out the operations that no agent needs", document.Name, MaxDocumentBytes>>20)
	}
	data := plaintext.Bytes(document.Data)
	root, err := fromJSON(data)
	if err == nil {
		return root, nil
	}
	if errors.Is(err, errTooManyValues) {
		return nil, fmt.Errorf("%s cannot be imported, because %w: take out what no agent needs", document.Name, err)
	}
	if strings.HasSuffix(strings.ToLower(document.Name), ".json") {
		return nil, fmt.Errorf("%s is not valid JSON (%w): correct it", document.Name, err)
	}
	var parsed yaml.Node
	if err = yaml.Unmarshal(versionDirective.ReplaceAll(data, nil), &parsed); err == nil {
		root, err = (&yamlReader{left: min(len(data)+maxAliased, maxValues)}).read(&parsed, 0)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not valid YAML (%s): correct it", document.Name, strings.TrimPrefix(err.Error(), "yaml: "))
	}
	return root, nil
}

// The limits are on what aliases expand to.
const (
	maxAliased = 1 << 20
	maxDepth   = 1000
)

type yamlReader struct{ left int }

func (r *yamlReader) read(source *yaml.Node, depth int) (*node, error) {
	if r.left -= 1 + len(source.Value)/256; r.left < 0 || depth > maxDepth {
		return nil, fmt.Errorf("it is too large or too deep with its aliases expanded, for which the limit is %d more values and %d levels", maxAliased, maxDepth)
	}
	switch source.Kind {
	case yaml.DocumentNode:
		return r.read(source.Content[0], depth)
	case yaml.AliasNode:
		return r.read(source.Alias, depth+1)
	case yaml.MappingNode:
		return r.mapping(source.Content, depth)
	case yaml.SequenceNode:
		n := list()
		for _, item := range source.Content {
			value, err := r.read(item, depth+1)
			if err != nil {
				return nil, err
			}
			n.Items = append(n.Items, value)
		}
		return n, nil
	default:
		return yamlScalar(source), nil
	}
}

// mapping lets the entries that `<<` merges in be overridden by the mapping's own.
func (r *yamlReader) mapping(content []*yaml.Node, depth int) (*node, error) {
	n, seen := mapping(), map[string]bool{}
	var merged []*node
	for i := 0; i < len(content); i += 2 {
		key := content[i]
		if key.Alias != nil {
			key = key.Alias
		}
		switch value, err := r.read(content[i+1], depth+1); {
		case err != nil:
			return nil, err
		case key.ShortTag() == "!!merge":
			merged = append(append(merged, value), value.Items...)
		case seen[key.Value]:
			return nil, fmt.Errorf("line %d: %s is set twice", key.Line, quote(key.Value))
		default:
			seen[key.Value], n.Fields = true, append(n.Fields, pair(key.Value, value))
		}
	}
	for _, other := range merged {
		for _, f := range other.Fields {
			if !seen[f.Key.Text] {
				seen[f.Key.Text], n.Fields = true, append(n.Fields, f)
			}
		}
	}
	return n, nil
}

// looseNumber is a number as YAML has it and JSON does not, such as +1, .5 or 0x1F. 0123 is left as text.
var looseNumber = regexp.MustCompile(`^([-+]?(\.\d+|[1-9]\d*\.?\d*|0(\.\d*)?)([eE][-+]?\d+)?|0x[\da-fA-F]+|0o[0-7]+)$`)

func yamlScalar(source *yaml.Node) *node {
	switch tag, value := source.ShortTag(), source.Value; {
	case tag == "!!null":
		return &node{Text: "null"}
	case tag != "!!bool" && tag != "!!int" && tag != "!!float":
	case jsonLiteral.MatchString(value):
		return typedCopy(literal(value))
	case looseNumber.MatchString(value):
		var number float64
		if source.Decode(&number) == nil {
			return literal(strconv.FormatFloat(number, 'f', -1, 64))
		}
	}
	return text(source.Value)
}
