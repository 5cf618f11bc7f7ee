package web

import (
	"net/http"

	"github.com/countersign-gate/countersign/internal/account"
)

const maxSignInBytes = 16 << 10

type signInForm struct{ Email, Workspace, Next string }

type joinForm struct {
	Invite, Email string
	Invitee       account.Invitee
}

func (s *Site) signInPages() {
	signIn, join := s.page("signin"), s.page("join")
	s.HandleOpen("GET /signin", func(v *Visit) error { return v.Render(signIn, "Sign in", signInForm{Next: v.Query("next")}) })
	s.HandleOpen("POST /signin", func(v *Visit) error {
		if err := v.readForm(maxSignInBytes); err != nil {
			return err
		}
		form := signInForm{v.Form("email"), v.Form("workspace"), v.Form("next")}
		session, err := s.Accounts.SignIn(v.Context(), account.SignIn{Email: form.Email, Password: v.Form("password"), Workspace: form.Workspace})
		if err != nil {
			return v.RenderFailed(signIn, "Sign in", form, err)
		}
		v.SignIn(session)
		return v.Redirect(localPath(form.Next), "")
	})
	s.Handle("POST /signout", func(v *Visit) error {
		if err := s.Accounts.SignOut(v.Context(), v.Person); err != nil {
			return err
		}
		http.SetCookie(v.Writer, s.cookie(sessionCookie, "", -1))
		return v.Redirect("/signin", "You are signed out.")
	})

	// Opening the link only shows the form, so a mail scanner cannot use an invitation up.
	showJoin := func(v *Visit, form joinForm, failure error) (err error) {
		if form.Invitee, err = s.Accounts.Invitee(v.Context(), form.Invite); err != nil {
			return err
		}
		return v.RenderFailed(join, "Welcome", form, failure)
	}
	s.HandleOpen("GET /join", func(v *Visit) error { return showJoin(v, joinForm{Invite: v.Query("invite")}, nil) })
	s.HandleOpen("POST /join", func(v *Visit) error {
		if err := v.readForm(maxSignInBytes); err != nil {
			return err
		}
		form := joinForm{Invite: v.Form("invite"), Email: v.Form("email")}
		session, err := s.Accounts.Accept(v.Context(), account.Acceptance{Invite: form.Invite, Email: form.Email, Password: v.Form("password")})
		if err != nil {
			return showJoin(v, form, err)
		}
		v.SignIn(session)
		return v.Redirect("/inbox", "")
	})
}

// JoinLink is the page on which an invitation is accepted.
func JoinLink(publicURL, invite string) string { return publicURL + "/join?invite=" + invite }
