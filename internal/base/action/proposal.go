package action

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/plaintext"
	"github.com/countersign-gate/countersign/internal/base/safetext"
)

// Limits on a proposal.
const (
	MaxProposalBytes = 1 << 20
	MaxDepth         = 64
	maxNameBytes     = 255
	// maxNumberBytes and maxExponentDigits keep exact arithmetic on a number cheap.
	maxNumberBytes    = 400
	maxExponentDigits = 3
)

// Proposal is what an agent asks for.
type Proposal struct {
	Action string `json:"action"`
	// Parameters and Context are JSON objects as [Freeze] writes them. Context may be absent.
	Parameters     jsontext.Value `json:"parameters"`
	AgentID        string         `json:"agent_id,omitempty"`
	TenantID       string         `json:"tenant_id,omitempty"`
	Context        jsontext.Value `json:"context,omitzero"`
	IdempotencyKey string         `json:"idempotency_key"`
}

// ParseProposal reads a proposal strictly. Its errors name the cause and are fit to show to the agent.
func ParseProposal(body []byte) (Proposal, error) {
	body = plaintext.Bytes(body)
	if err := checkShape(body); err != nil {
		return Proposal{}, err
	}
	var p Proposal
	if err := json.Unmarshal(body, &p, json.RejectUnknownMembers(true)); err != nil {
		return Proposal{}, fieldError(err)
	}
	return p.Normalize()
}

// Normalize checks a proposal's fields and freezes its objects. Every API passes its proposals through it.
func (p Proposal) Normalize() (Proposal, error) {
	for _, field := range []struct {
		name, value string
		required    bool
	}{
		{"action", p.Action, true},
		{"idempotency_key", p.IdempotencyKey, true},
		{"agent_id", p.AgentID, false},
		{"tenant_id", p.TenantID, false},
	} {
		switch {
		case field.required && field.value == "":
			return Proposal{}, fmt.Errorf("%q is missing or empty: send it as a string", field.name)
		case len(field.value) > maxNameBytes:
			return Proposal{}, fmt.Errorf("%q is longer than %d bytes: shorten it", field.name, maxNameBytes)
		case strings.ContainsFunc(field.value, unicode.IsControl):
			return Proposal{}, fmt.Errorf("%q holds a control character: send printable text", field.name)
		}
	}
	var err error
	if p.Parameters, err = Freeze(p.Parameters); err != nil {
		return Proposal{}, fmt.Errorf(`"parameters": %w`, err)
	}
	if len(p.Context) == 0 || p.Context.Kind() == 'n' {
		p.Context = nil
	} else if p.Context, err = Freeze(p.Context); err != nil {
		return Proposal{}, fmt.Errorf(`"context": %w`, err)
	}
	return p, nil
}

// Freeze writes a JSON object with its keys sorted and its numbers digit for digit. That one byte string is what is
// evaluated, shown and sent.
func Freeze(object jsontext.Value) (jsontext.Value, error) {
	if object.Kind() != '{' {
		return nil, errors.New("a JSON object is needed here; send {} for none")
	}
	if err := checkShape(object); err != nil {
		return nil, err
	}
	frozen := object.Clone()
	if err := frozen.Canonicalize(jsontext.CanonicalizeRawInts(false), jsontext.CanonicalizeRawFloats(false)); err != nil {
		return nil, fmt.Errorf("not valid JSON: %w", err)
	}
	return frozen, nil
}

// checkShape refuses, in one pass, the JSON that would be ambiguous or costly to work on.
func checkShape(text []byte) error {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(text))
	for {
		token, err := decoder.ReadToken()
		switch {
		case errors.Is(err, io.EOF) && decoder.InputOffset() == 0:
			return errors.New("the body is empty: send a JSON object")
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, jsontext.ErrDuplicateName):
			return fmt.Errorf("a key appears twice (%s): send each key once", clip(err.Error()))
		case err != nil:
			return fmt.Errorf("not valid JSON: %s", clip(err.Error()))
		case decoder.StackDepth() > MaxDepth:
			return fmt.Errorf("the JSON is nested deeper than %d levels: flatten it", MaxDepth)
		case token.Kind() == '0' && outOfRange(token.String()):
			return fmt.Errorf("the number at %s is too long or too large: send it as a string",
				clip(string(decoder.StackPointer())))
		}
	}
}

func outOfRange(number string) bool {
	e := strings.IndexAny(number, "eE")
	return len(number) > maxNumberBytes || e >= 0 && len(strings.TrimLeft(number[e+1:], "+-0")) > maxExponentDigits
}

func fieldError(err error) error {
	semantic, is := errors.AsType[*json.SemanticError](err)
	if !is {
		return fmt.Errorf("not valid JSON: %s", clip(err.Error()))
	}
	field := clip(semantic.JSONPointer.LastToken())
	switch {
	case errors.Is(err, json.ErrUnknownName):
		return fmt.Errorf("unknown field %q: a proposal has action, parameters, idempotency_key, "+
			"and optionally agent_id, tenant_id and context", field)
	case semantic.JSONPointer == "":
		return errors.New("a proposal is a JSON object with action, parameters and idempotency_key")
	default:
		return fmt.Errorf("%q must be a string", field)
	}
}

// clip keeps an error from echoing a megabyte of the input.
func clip(text string) string { return safetext.Clip(strings.TrimPrefix(text, "jsontext: "), 200) }

// IsFrom reports whether the proposal's own agent_id and tenant_id, where it has them, are the given ones.
func (p Proposal) IsFrom(workspace, agent string) bool {
	return (p.TenantID == "" || p.TenantID == workspace) && (p.AgentID == "" || p.AgentID == agent)
}
