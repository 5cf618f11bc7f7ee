package web

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"strings"

	"github.com/countersign-gate/countersign/internal/base/safetext"
	"github.com/countersign-gate/countersign/internal/manage/account"
)

const (
	sessionCookie = "countersign_session"
	flashCookie   = "countersign_flash"
	maxFlashBytes = 2000
	maxTypedBytes = 254
)

// cookie makes a cookie that script cannot read, and that no other site can send with a form or, over TLS, set.
func (s *Site) cookie(name, value string, seconds int) *http.Cookie {
	cookie := &http.Cookie{
		Name: name, Value: value, MaxAge: seconds, Path: cmp.Or(s.PublicURL.Path, "/"),
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: s.PublicURL.Scheme == "https",
	}
	if cookie.Secure && cookie.Path == "/" {
		cookie.Name = "__Host-" + name
	}
	return cookie
}

func (s *Site) readCookie(r *http.Request, name string) string {
	cookie, err := r.Cookie(s.cookie(name, "", 0).Name)
	if err != nil {
		return ""
	}
	return cookie.Value
}

// SignIn gives the browser a session.
func (v *Visit) SignIn(session account.Session) {
	http.SetCookie(v.Writer, v.site.cookie(sessionCookie, session.Token, int(session.ExpiresAt.Sub(v.site.Now()).Seconds())))
}

// csrfToken is known only to a page that was served to the session's holder.
func csrfToken(session string) string {
	sum := sha256.Sum256([]byte("csrf " + session))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

// flash is a message above a page.
type flash struct {
	Text string
	// Tone is empty for good news.
	Tone string
	// Email and Workspace are what was typed into a form that needs no sign-in.
	Email, Workspace string
}

// The tones, which are also classes in the style sheet.
const (
	warning = "warn"
	failure = "bad"
)

func (s *Site) setFlash(w http.ResponseWriter, f flash) {
	parts := []string{f.Tone, safetext.Clip(f.Email, maxTypedBytes), safetext.Clip(f.Workspace, maxTypedBytes), safetext.Clip(f.Text, maxFlashBytes)}
	for i, part := range parts {
		parts[i] = base64.RawURLEncoding.EncodeToString([]byte(part))
	}
	http.SetCookie(w, s.cookie(flashCookie, strings.Join(parts, "."), 60))
}

// takeFlash returns the message for the next page, which is then gone.
func (v *Visit) takeFlash() flash {
	parts := strings.Split(v.site.readCookie(v.Request, flashCookie), ".")
	// A live update in another tab is not the next page.
	if len(parts) != 4 || v.isForm() || v.Request.Header.Get(liveHeader) != "" {
		return flash{}
	}
	http.SetCookie(v.Writer, v.site.cookie(flashCookie, "", -1))
	for i, part := range parts {
		text, _ := base64.RawURLEncoding.DecodeString(part)
		parts[i] = string(text)
	}
	return flash{Tone: parts[0], Email: parts[1], Workspace: parts[2], Text: parts[3]}
}
