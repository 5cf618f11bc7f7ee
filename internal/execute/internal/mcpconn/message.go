package mcpconn

import (
	"fmt"
	"net/http"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/execute/internal/connector"
)

// lenient reads a reply with a flaw in its text, because that reply still says whether the tool ran.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// request is a notification if it has no ID.
type request struct {
	JSONRPC string  `json:"jsonrpc"`
	ID      int64   `json:"id,omitzero"`
	Method  string  `json:"method"`
	Params  *params `json:"params,omitzero"`

	arguments jsontext.Value
	// version, header and call are for HTTP. call is set on a tools/call, and says how a status is read.
	version string
	header  http.Header
	call    connector.Call
}

// params has the members of every method that is used.
type params struct {
	Name          string         `json:"name,omitzero"`
	Cursor        *string        `json:"cursor,omitzero"`
	RequestID     int64          `json:"requestId,omitzero"`
	Notifications jsontext.Value `json:"notifications,omitzero"`
	Version       string         `json:"protocolVersion,omitzero"`
	Capabilities  jsontext.Value `json:"capabilities,omitzero"`
	Client        jsontext.Value `json:"clientInfo,omitzero"`
	Meta          meta           `json:"_meta,omitzero"`
}

type meta struct {
	IdempotencyKey string         `json:"countersign/idempotency_key,omitzero"`
	Version        string         `json:"io.modelcontextprotocol/protocolVersion,omitzero"`
	Client         jsontext.Value `json:"io.modelcontextprotocol/clientInfo,omitzero"`
	Capabilities   jsontext.Value `json:"io.modelcontextprotocol/clientCapabilities,omitzero"`
}

// encode returns one line. The arguments are spliced in, so that no encoder respells them.
func (r request) encode() ([]byte, error) {
	r.JSONRPC = "2.0"
	line, err := json.Marshal(r)
	if err != nil {
		return nil, connector.UnsentError{Err: err}
	}
	if len(r.arguments) > 0 {
		line = fmt.Appendf(line[:len(line)-len("}}")], `,"arguments":%s}}`, []byte(r.arguments))
	}
	return append(line, '\n'), nil
}

// message is anything that a server sends.
type message struct {
	ID     jsontext.Value `json:"id"`
	Method string         `json:"method"`
	Result jsontext.Value `json:"result"`
	Error  *rpcError      `json:"error"`

	// frame is set while this is only the outline of a message, and unkept says why it stays one.
	frame  *frame
	unkept error
}

// replyTo returns the id of the request that this answers, or 0.
func (m message) replyTo() int64 {
	if m.Method != "" || m.Result == nil && m.Error == nil {
		return 0
	}
	id, _ := strconv.ParseInt(string(m.ID), 10, 64)
	return id
}

// declined answers a server's own request. An error, unlike an elicitation's "decline", does not claim to be a person's answer.
func (m message) declined() []byte {
	answer := `"error":{"code":-32601,"message":"Countersign gives a server no input, sampling or roots"}`
	if m.Method == "ping" {
		answer = `"result":{}`
	}
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,%s}`+"\n", []byte(m.ID), answer)
}

type rpcError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (e *rpcError) Error() string { return fmt.Sprintf("MCP error %d: %s", e.Code, e.Message) }
