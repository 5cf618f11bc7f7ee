package mcpserver

import (
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/config/workspace"
)

// object is a JSON object whose members stay as they were written.
type object map[string]jsontext.Value

// rawResult carries finished JSON through the SDK.
type rawResult struct {
	sdk.ResultBase
	text jsontext.Value
}

func (r *rawResult) MarshalJSON() ([]byte, error) { return r.text, nil }

func encode[T toolList | toolResult | task | acknowledgement](result T) (sdk.Result, error) {
	text, err := json.Marshal(result, jsontext.PreserveRawStrings(true))
	return &rawResult{text: text}, err
}

// complete is the resultType of an ordinary result, which a legacy client does not get.
func (x *exchange) complete() string {
	if x.modern() {
		return "complete"
	}
	return ""
}

// toolResult is a result that Countersign writes itself.
type toolResult struct {
	ResultType string         `json:"resultType,omitempty"`
	Content    []textContent  `json:"content"`
	Structured jsontext.Value `json:"structuredContent,omitzero"`
	IsError    bool           `json:"isError,omitzero"`
	Meta       resultMeta     `json:"_meta,omitzero"`
}

type resultMeta struct {
	TraceID  string       `json:"countersign/trace_id"`
	State    action.State `json:"countersign/state"`
	Reason   string       `json:"countersign/reason"`
	InboxURL string       `json:"countersign/inbox_url,omitempty"`
}

type textContent struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

func texts(parts ...string) (content []textContent) {
	for _, part := range parts {
		if part != "" {
			content = append(content, textContent{"text", part})
		}
	}
	return content
}

func (h *handler) resultOf(x *exchange, status action.Status) (jsontext.Value, error) {
	answered := status.State == action.Succeeded || status.State == action.Failed || status.State == action.Unknown
	if status.Via == workspace.MCP && status.Result.Kind() == '{' && answered {
		return h.upstreamResult(x, status)
	}
	var answer string
	if isGiven(status.Result) {
		answer = string(status.Result)
	}
	imitated := hasKey(status.Result, noteKey)
	n := h.noteOn(status, imitated)
	result := toolResult{ResultType: x.complete(), IsError: status.State != action.Succeeded, Meta: h.metaOf(status)}
	switch {
	case result.IsError || answer == "":
		// Some clients throw on an error with structuredContent, so its fields go in _meta.
		result.Content = texts(n.text(), answer)
	case imitated || needsNote(status):
		structured, err := n.inStructured(status.Result)
		if err != nil {
			return nil, err
		}
		result.Content, result.Structured = texts(answer, n.text()), structured
		if len(answer) > longContent {
			slices.Reverse(result.Content)
		}
	default:
		result.Content, result.Structured = texts(answer), asObject(status.Result)
	}
	return json.Marshal(result, jsontext.PreserveRawStrings(true))
}

func (h *handler) metaOf(status action.Status) resultMeta {
	meta := resultMeta{TraceID: status.TraceID, State: status.State, Reason: status.Reason}
	if status.State == action.Held {
		meta.InboxURL = h.inboxLink(status)
	}
	return meta
}

// upstreamResult returns an upstream's own result. It is rewritten only for the protocol's sake, or to add a note.
func (h *handler) upstreamResult(x *exchange, status action.Status) (jsontext.Value, error) {
	var result object
	if err := json.Unmarshal(status.Result, &result); err != nil {
		return nil, err
	}
	original := maps.Clone(result)
	if status.State != action.Succeeded {
		result["isError"] = jsontext.Value(`true`)
	}
	if result["content"].Kind() != '[' {
		result["content"] = jsontext.Value(`[]`)
	}
	if imitated := imitatesNote(result); imitated || needsNote(status) || hasKey(result["_meta"], keyPrefix) {
		if err := addNote(result, h.noteOn(status, imitated), h.metaOf(status)); err != nil {
			return nil, err
		}
	}
	switch structured := result["structuredContent"]; {
	case x.modern():
		result["resultType"] = jsontext.Value(`"complete"`)
	case isGiven(structured):
		result["structuredContent"] = asObject(structured)
	default:
		// A null, once wrapped, would be shown in place of the text.
		delete(result, "structuredContent")
	}
	if maps.EqualFunc(result, original, slices.Equal) {
		return status.Result, nil
	}
	return json.Marshal(result, json.Deterministic(true), jsontext.PreserveRawStrings(true))
}

// addNote writes into an upstream's result, and replaces whatever its _meta says in Countersign's name.
func addNote(result object, n note, ours resultMeta) (err error) {
	if result["content"], err = n.inContent(result["content"]); err != nil {
		return err
	}
	// A result without structuredContent gets none, which would be shown in place of its text.
	if !isGiven(result["structuredContent"]) {
		delete(result, "structuredContent")
	} else if result["structuredContent"], err = n.inStructured(result["structuredContent"]); err != nil {
		return err
	}
	var theirs object
	if result["_meta"].Kind() == '{' {
		if err := json.Unmarshal(result["_meta"], &theirs); err != nil {
			return err
		}
	}
	maps.DeleteFunc(theirs, func(key string, _ jsontext.Value) bool { return startsWith(key, keyPrefix) })
	result["_meta"], err = json.Marshal(struct {
		resultMeta
		Theirs object `json:",embed"` //nolint:staticcheck // It knows this option by its earlier name.
	}{ours, theirs}, json.Deterministic(true), jsontext.PreserveRawStrings(true))
	return err
}

func isGiven(value jsontext.Value) bool { return len(value) > 0 && value.Kind() != 'n' }

// asObject wraps what legacy clients would refuse as structuredContent.
func asObject(value jsontext.Value) jsontext.Value {
	if value.Kind() == '{' {
		return value
	}
	return wrap(value)
}

func wrap(value jsontext.Value) jsontext.Value {
	return jsontext.Value(`{"result":` + string(value) + `}`)
}

// outcome says why an action has not succeeded, and how to follow it.
func (h *handler) outcome(status action.Status) string {
	var text string
	if status.Error != nil && status.State != action.Denied {
		text = fmt.Sprintf("error (%s): %s\n", status.Error.Code, status.Error.Message)
	}
	text += "trace_id: " + status.TraceID
	if !status.State.Final() {
		text += "\nCall " + waitTool + " with this trace_id to get the outcome."
	}
	if status.State == action.Held {
		text += "\nA person can answer at " + h.inboxLink(status)
	}
	return text
}

func (h *handler) inboxLink(status action.Status) string {
	return h.PublicURL.JoinPath("inbox", status.TraceID).String()
}
