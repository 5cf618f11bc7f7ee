package mcpconn

import (
	"bytes"
	"encoding/base64"
	"maps"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/net/http/httpguts"
)

// routingHeader repeats parts of the body, as the stateless generation demands.
func (r request) routingHeader() http.Header {
	if r.version != statelessVersion {
		return nil
	}
	header := http.Header{"Mcp-Method": {r.Method}}
	if r.Params != nil && r.Params.Name != "" {
		header.Set("Mcp-Name", headerText(r.Params.Name))
	}
	maps.Copy(header, r.header)
	return header
}

// mirror is the part of a tool's schema that asks for arguments to be repeated in headers.
type mirror struct {
	Header     string
	Properties map[string]mirror
}

// mirrorOf reads a schema in one pass. It leaves out what asks for nothing, boolean schemas among it.
func mirrorOf(schema jsontext.Value) mirror {
	if !bytes.Contains(schema, []byte("x-mcp-header")) {
		return mirror{}
	}
	return readMirror(jsontext.NewDecoder(bytes.NewBuffer(schema), lenient))
}

func readMirror(schema *jsontext.Decoder) (m mirror) {
	eachMember(schema, func(keyword string) {
		switch {
		case keyword == "x-mcp-header" && schema.PeekKind() == '"':
			_ = json.UnmarshalDecode(schema, &m.Header)
		case keyword == "properties":
			m.Properties = map[string]mirror{}
			eachMember(schema, func(name string) {
				if property := readMirror(schema); property.Header != "" || len(property.Properties) > 0 {
					m.Properties[name] = property
				}
			})
		default:
			_ = schema.SkipValue()
		}
	})
	return m
}

// eachMember has read take the value of each member of the object that comes next, and skips anything but an object.
func eachMember(decoder *jsontext.Decoder, read func(name string)) {
	if decoder.PeekKind() != '{' {
		_ = decoder.SkipValue()
		return
	}
	token, err := decoder.ReadToken()
	for err == nil && token.Kind() != '}' {
		if token, err = decoder.ReadToken(); err == nil && token.Kind() == '"' {
			read(token.String())
			token = jsontext.Null
		}
	}
}

func (m mirror) copyInto(header http.Header, value jsontext.Value) {
	if name := "Mcp-Param-" + m.Header; m.Header != "" && httpguts.ValidHeaderFieldName(name) {
		switch value.Kind() {
		case '"':
			text, _ := jsontext.AppendUnquote(nil, value)
			header.Set(name, headerText(string(text)))
		case 't', 'f':
			header.Set(name, string(value))
		case '0':
			number, _ := strconv.ParseFloat(string(value), 64)
			header.Set(name, strconv.FormatFloat(number, 'f', -1, 64))
		}
	}
	var members map[string]jsontext.Value
	if len(m.Properties) > 0 && json.Unmarshal(value, &members) == nil {
		for name, property := range m.Properties {
			property.copyInto(header, members[name])
		}
	}
}

func headerText(text string) string {
	const prefix, suffix = "=?base64?", "?="
	printable := !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
	if printable && strings.TrimSpace(text) == text && !strings.HasPrefix(text, prefix) {
		return text
	}
	return prefix + base64.StdEncoding.EncodeToString([]byte(text)) + suffix
}
