package mcpserver

import (
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/httpapi"
)

// callTool reads a call's name, arguments and key, and nothing else: answers to elicitations come from the agent's
// own client, so they count for nothing.
func (d *door) callTool(v *visit, params *sdk.CallToolParamsRaw) (sdk.Result, error) {
	if params.Name == "" {
		return nil, invalidParams("name is missing: send the name of a tool")
	}
	arguments := v.arguments
	if v.arguments = nil; len(arguments) == 0 || arguments.Kind() == 'n' {
		arguments = jsontext.Value(`{}`)
	}
	var (
		status action.Status
		err    error
	)
	if params.Name == waitTool {
		status, err = d.wait(v, arguments)
	} else {
		status, err = d.call(v, params.Name, arguments)
	}
	switch {
	case err != nil:
		// A model sees a tool's error and can act on it. It may never see the protocol's.
		return encode(toolResult{ResultType: v.complete(), IsError: true, Content: texts(httpapi.Refuse(v.present, d.Log, err).Detail)})
	case !status.State.Final() && v.declaresTasks():
		return encode(d.taskOf(status, "task"))
	}
	result, err := d.handOver(v, status)
	if err != nil {
		return nil, d.protocolError(v, err)
	}
	return &rawResult{text: result}, nil
}

func (d *door) call(v *visit, tool string, arguments jsontext.Value) (action.Status, error) {
	_, all, err := d.Gate.Catalog(v.present, v.agent)
	if err != nil {
		return action.Status{}, err
	}
	name, err := nameTools(all).actionOf(tool)
	if err != nil {
		return action.Status{}, err
	}
	parameters, err := parametersOf(all[name], arguments)
	if err != nil {
		return action.Status{}, err
	}
	status, err := d.propose(v, name, parameters)
	if err != nil || status.State != action.Held || v.declaresTasks() {
		return status, err
	}
	// The hold is stored, so the agent must get its trace_id even if it cannot be read again.
	if later, err := d.Gate.Status(v.present, v.agent, status.TraceID, time.Until(v.answerBy)); err == nil {
		status = later
	}
	return status, nil
}

func (d *door) propose(v *visit, name string, arguments jsontext.Value) (action.Status, error) {
	key := v.common.Meta.IdempotencyKey
	if key == nil {
		return d.Gate.Call(v.present, v.agent, name, arguments, time.Until(v.answerBy))
	}
	p := action.Proposal{Action: name, Parameters: arguments}
	if json.Unmarshal(key, &p.IdempotencyKey) != nil {
		return action.Status{}, fault.New(fault.Invalid, `_meta["countersign/idempotency_key"] is not a string: send it as one`)
	}
	p, err := p.Normalize()
	if err != nil {
		return action.Status{}, fault.New(fault.Invalid, "%v", err)
	}
	return d.Gate.Propose(v.present, v.agent, p, time.Until(v.answerBy))
}

func (d *door) wait(v *visit, arguments jsontext.Value) (action.Status, error) {
	var given struct {
		TraceID string `json:"trace_id"`
	}
	if json.Unmarshal(arguments, &given, json.RejectUnknownMembers(true)) != nil || given.TraceID == "" {
		return action.Status{}, fault.New(fault.Invalid, "%s takes only trace_id: send the one that the unfinished call gave, as a string", waitTool)
	}
	return d.Gate.Status(v.present, v.agent, given.TraceID, time.Until(v.answerBy))
}

// handOver returns the tool result that is about to be sent.
func (d *door) handOver(v *visit, status action.Status) (jsontext.Value, error) {
	result, err := d.resultOf(v, status)
	if err == nil {
		d.collect(v, status)
	}
	return result, err
}

// collect comes before the answer is sent, or the client's next call could join an action that it knows to be over.
// If it fails, one more identical call gets the same outcome, and nothing happens twice.
func (d *door) collect(v *visit, status action.Status) {
	if v.present.Err() != nil {
		return
	}
	if err := d.Gate.Collected(v.present, v.agent, status); err != nil && v.present.Err() == nil {
		d.Log.Error("cannot note that an outcome was collected", "workspace", v.agent.Workspace, "trace_id", status.TraceID, "error", err)
	}
}
