package mcp

import (
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-gate/countersign/internal/action"
	"github.com/countersign-gate/countersign/internal/workspace"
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
func (v *visit) complete() string {
	if v.modern() {
		return "complete"
	}
	return ""
}

// toolResult is a result in Countersign's own words.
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

func (d *door) resultOf(v *visit, status action.Status) (jsontext.Value, error) {
	if status.Via == workspace.MCP && status.Result.Kind() == '{' && (status.State == action.Succeeded || status.State == action.Failed) {
		return passOn(v, status)
	}
	result := toolResult{
		ResultType: v.complete(), IsError: status.State != action.Succeeded,
		Meta: resultMeta{TraceID: status.TraceID, State: status.State, Reason: status.Reason},
	}
	var answer string
	if len(status.Result) > 0 && status.Result.Kind() != 'n' {
		answer = string(status.Result)
	}
	switch {
	case result.IsError:
		// Some clients throw on an error with structuredContent, so its fields go in _meta.
		result.Content = texts(d.explain(status), answer)
	case answer == "":
		result.Content = texts(explanation(status))
	default:
		result.Content, result.Structured = texts(answer, aside(status)), asObject(status.Result)
	}
	if status.State == action.Held {
		result.Meta.InboxURL = d.inboxLink(status)
	}
	return json.Marshal(result, jsontext.PreserveRawStrings(true))
}

// passOn returns an upstream's own result. It is rewritten only for the protocol's sake, or to add what a person said.
func passOn(v *visit, status action.Status) (jsontext.Value, error) {
	var result object
	if err := json.Unmarshal(status.Result, &result); err != nil {
		return nil, err
	}
	changed := false
	set := func(name string, value jsontext.Value) {
		changed = changed || string(result[name]) != string(value)
		result[name] = value
	}
	if v.modern() {
		set("resultType", jsontext.Value(`"complete"`))
	} else if structured := result["structuredContent"]; structured != nil {
		set("structuredContent", asObject(structured))
	}
	if status.State == action.Failed {
		set("isError", jsontext.Value(`true`))
	}
	if result["content"].Kind() != '[' {
		set("content", jsontext.Value(`[]`))
	}
	if text := aside(status); text != "" {
		content, err := appendText(result["content"], text)
		if err != nil {
			return nil, err
		}
		set("content", content)
	}
	if !changed {
		return status.Result, nil
	}
	return json.Marshal(result, json.Deterministic(true), jsontext.PreserveRawStrings(true))
}

func appendText(content jsontext.Value, text string) (jsontext.Value, error) {
	var blocks []jsontext.Value
	if err := json.Unmarshal(content, &blocks); err != nil {
		return nil, err
	}
	block, err := json.Marshal(textContent{"text", text})
	if err != nil {
		return nil, err
	}
	return json.Marshal(append(blocks, block), jsontext.PreserveRawStrings(true))
}

// asObject wraps what legacy clients would refuse as structuredContent.
func asObject(value jsontext.Value) jsontext.Value {
	if value.Kind() == '{' {
		return value
	}
	return jsontext.Value(`{"result":` + string(value) + `}`)
}

// aside is what must be said beside a result: that a person edited the call, or left a note.
func aside(status action.Status) string {
	if !status.Edited && status.Remark == "" && len(status.Notes) == 0 {
		return ""
	}
	return explanation(status)
}

func explanation(status action.Status) string {
	text := "Countersign: " + status.Explanation
	if status.Edited {
		text += "\nparameters: " + string(status.Parameters)
	}
	return text
}

// explain says why there is no result, and what to do.
func (d *door) explain(status action.Status) string {
	text := explanation(status)
	if status.Error != nil && status.State != action.Denied {
		text += fmt.Sprintf("\nerror (%s): %s", status.Error.Code, status.Error.Message)
	}
	text += "\ntrace_id: " + status.TraceID
	if !status.State.Final() {
		text += "\nCall " + waitTool + " with this trace_id to get the outcome."
	}
	if status.State == action.Held {
		text += "\nA person can answer at " + d.inboxLink(status)
	}
	return text
}

func (d *door) inboxLink(status action.Status) string {
	return d.PublicURL.JoinPath("inbox", status.TraceID).String()
}
