package mcpconn

import (
	"encoding/base64"
	"maps"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/net/http/httpguts"

	"github.com/countersign-gate/countersign/internal/dispatch/internal/connector"
)

func fixedHeader(configured map[string]string) (http.Header, error) {
	header, err := connector.FixedHeader(configured)
	if err != nil {
		return nil, err
	}
	header.Set("Accept", "application/json, text/event-stream")
	header.Set("Content-Type", "application/json")
	return header, nil
}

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
	Header     string            `json:"x-mcp-header"`
	Properties map[string]mirror `json:"properties"`
}

// UnmarshalJSON leaves out what asks for nothing, boolean schemas among it.
func (m *mirror) UnmarshalJSON(schema []byte) error {
	type plain mirror
	if json.Unmarshal(schema, (*plain)(m), lenient) != nil {
		*m = mirror{}
	}
	maps.DeleteFunc(m.Properties, func(_ string, p mirror) bool { return p.Header == "" && len(p.Properties) == 0 })
	return nil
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
