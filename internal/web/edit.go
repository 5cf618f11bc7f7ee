package web

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/action"
	"github.com/countersign-gate/countersign/internal/fault"
	"github.com/countersign-gate/countersign/internal/inbox"
	"github.com/countersign-gate/countersign/internal/visible"
)

type editPage struct {
	Card   inbox.Card
	Inputs []input
	// Preview is the card as edited, and Parameters its parameters as they are sent with the approval.
	Preview    *inbox.Card
	Parameters string
}

// input edits one parameter. One with no name edits the whole object.
type input struct {
	ID, Name, Value string
	// JSON is set unless the value is edited as plain text.
	JSON bool
}

// Rows is the height of its box.
func (in input) Rows() int { return min(strings.Count(in.Value, "\n")+1+len(in.Value)/70, 16) }

func inputs(parameters jsontext.Value, whole bool) (list []input) {
	members := action.Members(parameters)
	if whole || len(members) == 0 {
		return []input{{ID: "whole", Value: indented(parameters), JSON: true}}
	}
	for i, name := range slices.Sorted(maps.Keys(members)) {
		in := input{ID: fmt.Sprint("p", i), Name: name, Value: fieldOf(name, members[name]).Text}
		// A text box would hide some characters and change others, so such a string is edited with its escapes.
		if members[name].Kind() != '"' || strings.ContainsFunc(in.Value, func(r rune) bool { return r != '\n' && visible.Hidden(r) }) {
			in.Value, in.JSON = indented(members[name]), true
		}
		list = append(list, in)
	}
	return list
}

// read fills the inputs from the form, and returns the parameters that they make.
func (p *editPage) read(v *Visit) (edited jsontext.Value, err error) {
	members := map[string]jsontext.Value{}
	for i := range p.Inputs {
		in := &p.Inputs[i]
		in.Value = v.Form(in.ID)
		value := jsontext.Value(in.Value)
		if !in.JSON {
			value, _ = jsontext.AppendQuote(nil, in.Value)
		}
		if !value.IsValid() && err == nil {
			err = fault.New(fault.Invalid, "the value of %q cannot be read: write a number plainly, as 1999, and put text in double quotes", in.Name)
		}
		members[in.Name], edited = value, value
	}
	if err != nil || p.Inputs[0].ID == "whole" {
		return edited, err
	}
	if edited, err = action.Object(members); err != nil {
		return nil, fault.New(fault.Invalid, "%v", err)
	}
	return edited, nil
}

// editPages has a person see their edit as a card before they approve it, since a slip of a digit is otherwise final.
func (s *Site) editPages() {
	page := s.page("edit")
	load := func(v *Visit) (*editPage, error) {
		card, err := s.Inbox.Request(v.Context(), v.Person, v.id())
		if err == nil && card.State != action.Held {
			err = fault.New(fault.Settled, "this request is no longer open")
		}
		return &editPage{Card: card, Inputs: inputs(card.Parameters, v.Query("as") == "json" || v.Request.PostForm.Has("whole"))}, err
	}
	s.Handle("GET /inbox/{id}/edit", func(v *Visit) error {
		data, err := load(v)
		if err != nil {
			return err
		}
		return v.Render(page, "Edit and approve", data)
	})
	s.Handle("POST /inbox/{id}/edit", func(v *Visit) error {
		data, err := load(v)
		if err != nil {
			return err
		}
		edited, err := data.read(v)
		if err == nil {
			var preview inbox.Card
			if preview, err = s.Inbox.Preview(v.Context(), v.Person, v.id(), v.Form("digest"), edited); err == nil {
				data.Preview, data.Parameters = &preview, indented(edited)
			}
		}
		return v.RenderFailed(page, "Edit and approve", data, err)
	})
}
