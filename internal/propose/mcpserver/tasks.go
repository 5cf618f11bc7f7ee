package mcpserver

import (
	"context"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-gate/countersign/internal/base/action"
	"github.com/countersign-gate/countersign/internal/base/fault"
)

const (
	tasksExtension = "io.modelcontextprotocol/tasks"
	pollInterval   = 2 * time.Second
)

// task is an action as the tasks extension has it. Its id is the trace_id, so it needs no storage of its own.
type task struct {
	ResultType    string    `json:"resultType"`
	ID            string    `json:"taskId"`
	Status        string    `json:"status"`
	StatusMessage string    `json:"statusMessage,omitempty"`
	CreatedAt     time.Time `json:"createdAt"`
	LastUpdatedAt time.Time `json:"lastUpdatedAt"`
	// TTL is null: an action is kept.
	TTL          *int           `json:"ttlMs"`
	PollInterval int64          `json:"pollIntervalMs"`
	Result       jsontext.Value `json:"result,omitzero"`
}

type acknowledgement struct {
	ResultType string `json:"resultType"`
}

type taskParams struct {
	sdk.ParamsBase
	TaskID string `json:"taskId"`
}

func (d *door) addTaskMethods(server *sdk.Server) {
	for method, handle := range map[string]func(*visit, action.Status) (sdk.Result, error){
		"tasks/get": d.getTask, "tasks/update": updateTask, "tasks/cancel": d.cancelTask,
	} {
		err := sdk.AddReceivingCustomMethod(server, method, func(ctx context.Context, _ *sdk.ServerSession, params *taskParams) (sdk.Result, error) {
			v := visitOf(ctx)
			status, err := d.findTask(v, params)
			if err != nil {
				return nil, err
			}
			return handle(v, status)
		})
		if err != nil {
			panic(err) // Only an SDK that has come to define the method itself refuses it.
		}
	}
}

func (d *door) findTask(v *visit, params *taskParams) (action.Status, error) {
	switch {
	case !v.declaresTasks():
		return action.Status{}, &jsonrpc.Error{
			Code:    sdk.CodeMissingRequiredClientCapabilities,
			Message: "this request does not declare " + tasksExtension + ": declare it, or call " + waitTool,
			Data:    []byte(`{"requiredCapabilities":{"extensions":{"` + tasksExtension + `":{}}}}`),
		}
	case params == nil || params.TaskID == "":
		return action.Status{}, invalidParams("taskId is missing: send the one that the call gave")
	case v.nameHeader != "" && v.nameHeader != params.TaskID:
		return action.Status{}, &jsonrpc.Error{Code: sdk.CodeHeaderMismatch, Message: "Mcp-Name differs from taskId: send the same in both"}
	}
	status, err := d.Gate.Status(v.present, v.agent, params.TaskID, 0)
	if err != nil {
		return status, d.protocolError(v, err)
	}
	return status, nil
}

// taskOf never says failed, which is for errors of the protocol: a call that would answer isError is a completed task.
func (d *door) taskOf(status action.Status, resultType string) task {
	t := task{
		ResultType: resultType, ID: status.TraceID, Status: "completed", PollInterval: pollInterval.Milliseconds(),
		CreatedAt: status.ProposedAt.UTC(), LastUpdatedAt: status.ProposedAt.UTC(),
	}
	if status.FinishedAt.After(status.ProposedAt) {
		t.LastUpdatedAt = status.FinishedAt.UTC()
	}
	switch {
	case status.State == action.Held:
		t.Status, t.StatusMessage = "working", "Waiting for a person, who can answer at "+d.inboxLink(status)
	case !status.State.Final():
		t.Status, t.StatusMessage = "working", "Allowed, and being carried out."
	case status.State == action.Withdrawn:
		t.Status, t.StatusMessage = "cancelled", status.Explanation
	}
	return t
}

func (d *door) getTask(v *visit, status action.Status) (_ sdk.Result, err error) {
	t := d.taskOf(status, v.complete())
	if status.State == action.Withdrawn {
		d.collect(v, status)
	} else if status.State.Final() {
		if t.Result, err = d.handOver(v, status); err != nil {
			return nil, d.protocolError(v, err)
		}
	}
	return encode(t)
}

// updateTask ignores the answers that it is sent: the door asks a client nothing, and only a person approves.
func updateTask(v *visit, _ action.Status) (sdk.Result, error) {
	return encode(acknowledgement{v.complete()})
}

// cancelTask withdraws a hold. Anything that has been decided goes on, as the extension allows.
func (d *door) cancelTask(v *visit, status action.Status) (sdk.Result, error) {
	status, err := d.Gate.Withdraw(v.present, v.agent, status.TraceID)
	if err == nil {
		d.collect(v, status)
	} else if !fault.Is(err, fault.Settled) {
		return nil, d.protocolError(v, err)
	}
	return encode(acknowledgement{v.complete()})
}
