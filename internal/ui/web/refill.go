package web

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// A draft is filled into the finished page, so that no template has to provide for it.

func attribute(node *html.Node, name string) string {
	for _, a := range node.Attr {
		if a.Key == name {
			return a.Val
		}
	}
	return ""
}

func setAttribute(node *html.Node, name, value string, present bool) {
	node.Attr = slices.DeleteFunc(node.Attr, func(a html.Attribute) bool { return a.Key == name })
	if present {
		node.Attr = append(node.Attr, html.Attribute{Key: name, Val: value})
	}
}

func elements(root *html.Node, kinds ...atom.Atom) (list []*html.Node) {
	for node := range root.Descendants() {
		if node.Type == html.ElementNode && slices.Contains(kinds, node.DataAtom) {
			list = append(list, node)
		}
	}
	return list
}

// ownText is an element's text, without that of the elements in it.
func ownText(node *html.Node) (text string) {
	for child := range node.ChildNodes() {
		if child.Type == html.TextNode {
			text += child.Data
		}
	}
	return strings.TrimSpace(text)
}

func newElement(kind atom.Atom, attributes ...string) *html.Node {
	node := &html.Node{Type: html.ElementNode, DataAtom: kind, Data: kind.String()}
	for pair := range slices.Chunk(attributes, 2) {
		setAttribute(node, pair[0], pair[1], true)
	}
	return node
}

// refill puts the draft into its form, and reports whether the page still has that. action is the draft's, as a link.
func (d *draft) refill(page *html.Node, action, name string) bool {
	form, pressed := d.findForm(page, action)
	if form == nil {
		return false
	}
	for _, control := range elements(form, atom.Input, atom.Textarea, atom.Select) {
		d.fill(control)
	}
	if name != "" {
		form.AppendChild(newElement(atom.Input, "type", "hidden", "name", draftParameter, "value", name))
	}
	say := func(text string) {
		note := newElement(atom.P, "class", "callout bad not-done")
		note.AppendChild(&html.Node{Type: html.TextNode, Data: text})
		form.InsertBefore(note, form.FirstChild)
	}
	if d.Interrupted {
		say("“" + ownText(pressed) + "” has not been done.")
	}
	// After someone else's change the page itself must be seen first.
	if dialog := form.Parent; dialog.DataAtom == atom.Dialog && !d.Told {
		setAttribute(dialog, "open", "", true)
		if !d.Interrupted {
			say(d.Flash.Text)
		}
	}
	return true
}

// findForm returns the form that sends to the action and has most in common with the draft, and the button that does.
func (d *draft) findForm(page *html.Node, action string) (found, pressed *html.Node) {
	// A form that shares nothing with what was sent is another one, such as the one that stops all agents, not one.
	most := -1
	if slices.ContainsFunc(slices.Collect(maps.Keys(d.Fields)), func(name string) bool { return !isPageState(name) }) {
		most = 0
	}
	for _, form := range elements(page, atom.Form) {
		shared := 0
		for _, control := range elements(form, atom.Input, atom.Textarea, atom.Select, atom.Button) {
			name, fixed := attribute(control, "name"), control.DataAtom == atom.Button || attribute(control, "type") == "hidden"
			if d.Fields.Has(name) && !isPageState(name) && (!fixed || d.sent(control)) {
				shared++
			}
		}
		if button := d.findButton(form, action); button != nil && shared > most {
			most, found, pressed = shared, form, button
		}
	}
	return found, pressed
}

func (d *draft) findButton(form *html.Node, action string) (found *html.Node) {
	for _, button := range elements(form, atom.Button) {
		sends := attribute(button, "type") != "button" && attribute(button, "formmethod") != "dialog"
		switch {
		case !sends || cmp.Or(attribute(button, "formaction"), attribute(form, "action")) != action:
		case d.sent(button):
			return button
		case found == nil || attribute(button, "name") == "":
			found = button
		}
	}
	return found
}

func (d *draft) sent(control *html.Node) bool {
	return slices.Contains(d.Fields[attribute(control, "name")], attribute(control, "value"))
}

func (d *draft) fill(control *html.Node) {
	// The Enter that signed someone in must not also send the form.
	setAttribute(control, "autofocus", "", false)
	name, kind := attribute(control, "name"), attribute(control, "type")
	values, value := d.Fields[name], d.Fields.Get(name)
	switch {
	case !touched(d.Fields, strings.TrimPrefix(name, wasPrefix)):
		return
	case kind == "checkbox":
		setAttribute(control, "checked", "", slices.Contains(values, cmp.Or(attribute(control, "value"), "on")))
	case values == nil, kind == "hidden" && (d.Told || !isPageState(name)):
		return
	case control.DataAtom == atom.Select:
		for _, option := range elements(control, atom.Option) {
			setAttribute(option, "selected", "", cmp.Or(attribute(option, "value"), ownText(option)) == value)
		}
	case control.DataAtom == atom.Textarea:
		control.FirstChild, control.LastChild = nil, nil
		control.AppendChild(&html.Node{Type: html.TextNode, Data: value})
	default:
		setAttribute(control, "value", value, true)
	}
	for parent := range control.Ancestors() {
		if parent.DataAtom == atom.Details && value != "" {
			setAttribute(parent, "open", "", true)
		}
	}
}
