package web

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"io"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/countersign-gate/countersign/internal/base/capacity"
	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/ui/forms"
)

// draftParameter, in a page's address, names the draft that is filled into it.
const draftParameter = "draft"

// draft is what was typed into a form that has not been carried out.
type draft struct {
	// Action is the path that the form goes to.
	Action string
	Fields url.Values
	Flash  flash
	Status int
	// Interrupted says that it was never tried, because its session had ended.
	Interrupted bool
	// Told says that the refusal told of someone else's change, so that the form now starts from that.
	Told bool
}

// typed returns the posted form as a draft. A field with "password" in its name is never kept.
func (v *Visit) typed() *draft {
	fields := url.Values{}
	for name, values := range v.Request.PostForm {
		if !slices.Contains([]string{"ticket", "csrf", "once", "back", draftParameter}, name) && !strings.Contains(name, "password") {
			for _, value := range values {
				fields.Add(name, strings.ReplaceAll(value, "\r\n", "\n"))
			}
		}
	}
	return &draft{Action: v.Request.URL.Path, Fields: fields}
}

func draftKey(owner identity.Account, name string) forms.Key {
	return forms.Key{Owner: owner, Kind: forms.Draft, Secret: name}
}

// killSwitchDraft starts the name of that form's draft. Whoever signs in must hear of it, also if the draft is not theirs.
const killSwitchDraft = "stop-"

func (v *Visit) newDraftName() string {
	if v.Request.URL.Path == "/kill-switch" {
		return killSwitchDraft + rand.Text()
	}
	return rand.Text()
}

// saveDraft returns the address at which the page shows it.
func (v *Visit) saveDraft(owner identity.Account, d *draft) (path string, err error) {
	name := v.newDraftName()
	return withParameter(v.here(), draftParameter, name), forms.Save(v.Context(), v.site.Forms, draftKey(owner, name), d, forms.Life)
}

// redirectWithDraft goes to the form's page, with the draft filled in.
func (v *Visit) redirectWithDraft(d *draft) error {
	path, err := v.saveDraft(v.Person.Account, d)
	if err != nil {
		return err
	}
	return v.Redirect(path, "")
}

// keepRefused brings a form back as it was typed, with why it was refused.
func (v *Visit) keepRefused(refusal error) {
	d := v.typed()
	d.Flash, d.Status = v.explain(refusal)
	d.Told = fault.Is(refusal, fault.Stale) || fault.Is(refusal, fault.Changed)
	if v.redirectWithDraft(d) != nil {
		// With the database unavailable, the reply itself has to hold the text.
		*v.result = result{View: &view{Title: "That did not work", Draft: d}}
	}
}

// clearDraft keeps Back from offering a form again as not done, once it has been sent again.
func (v *Visit) clearDraft() {
	if name := v.Form(draftParameter); name != "" {
		if err := forms.Save(v.Context(), v.site.Forms, draftKey(v.Person.Account, name), draft{}, forms.Life); err != nil {
			v.site.Log.Error("cannot drop a draft", "error", err)
		}
	}
}

func (v *Visit) loadDraft() (err error) {
	if name := v.Query(draftParameter); name != "" {
		v.draft, err = forms.Load[draft](v.Context(), v.site.Forms, draftKey(v.Person.Account, name))
		lost := flash{Text: "A form on this page was not carried out, and what was typed into it is not kept.", Tone: warning}
		if strings.HasPrefix(name, killSwitchDraft) {
			lost = flash{Text: "Pulling the kill switch has not been done, so that stopped no agent. Pull it again.", Tone: failure}
		}
		v.draft = cmp.Or(v.draft, &draft{Flash: lost})
	}
	return err
}

// keepInterrupted returns the address at which the form comes back, to the person whose page it was on.
func (v *Visit) keepInterrupted() (path string, owner identity.Account) {
	owner, found := v.site.Forms.TicketHolder(v.Context(), v.Form("ticket"))
	if !found {
		return withParameter(v.here(), draftParameter, v.newDraftName()), owner
	}
	d := v.typed()
	d.Interrupted, d.Flash = true, flash{Text: "Your session had ended, so what you sent has not been done. Check it, and send it again.", Tone: failure}
	path, err := v.saveDraft(owner, d)
	if err != nil {
		v.site.Log.Error("cannot keep a draft", "error", err)
	}
	return path, owner
}

// keepUntilSignIn answers a form whose session has ended.
func (v *Visit) keepUntilSignIn() error {
	// A browser sends the ticket first, so only someone who has had a session can make the server read a large form.
	body := bufio.NewReader(v.Request.Body)
	start, _ := body.Peek(256)
	first, _, _ := strings.Cut(string(start), "&")
	most := int64(maxOpenFormBytes)
	if holder, found := v.site.Forms.TicketHolder(v.Context(), strings.TrimPrefix(first, "ticket=")); found {
		// A ticket outlives its session, so it does not take from the share that its holder has once signed in.
		if err := capacity.Admit(v.Context(), capacity.Pages, capacity.Person("ticket of "+holder.ID)); err != nil {
			return err
		}
		most = maxFormBytes
	}
	v.Request.Body = io.NopCloser(body)
	if err := v.readForm(most); err != nil {
		return err
	}
	path, _ := v.keepInterrupted()
	return v.redirect(signInPath(path), flash{Text: "Your session has ended, so that has not been done. Sign in, and you can send it again.", Tone: failure})
}

// keepFromEarlierSession answers a form from a page that was rendered before the latest sign-in.
func (v *Visit) keepFromEarlierSession() error {
	path, owner := v.keepInterrupted()
	if owner.ID == "" {
		return errForged
	}
	return v.Redirect(path, "")
}

// isPageState reports whether a hidden field says what the page showed.
func isPageState(name string) bool {
	return name == "seen" || name == "digest" || name == "version" || strings.HasPrefix(name, wasPrefix)
}

// wasPrefix names a field's hidden copy, which holds the value that the page was rendered with.
const wasPrefix = "was."

// touched reports whether the person changed a field that has such a copy.
func touched(fields url.Values, name string) bool {
	return !fields.Has(wasPrefix+name) || fields.Get(name) != fields.Get(wasPrefix+name)
}

// Text lists what a person wrote, for when the form is no longer on its page.
func (d *draft) Text() (list []field) {
	for _, name := range slices.Sorted(maps.Keys(d.Fields)) {
		fromPage := isPageState(name) || slices.Contains([]string{"answer", "apply", "as", "insight", "pull", "request", "reviewed", "roll_back"}, name)
		if text := strings.Join(d.Fields[name], ", "); text != "" && !fromPage && touched(d.Fields, name) {
			label := name
			if box, isBox := parseBoxName(name); isBox {
				label = strings.Join(box.path, ".")
			}
			list = append(list, field{Name: label, Text: text})
		}
	}
	return list
}
