package web

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"strings"

	"github.com/countersign-gate/countersign/internal/account"
	"github.com/countersign-gate/countersign/internal/visible"
)

const (
	sessionCookie = "countersign_session"
	flashCookie   = "countersign_flash"
	maxFlashBytes = 2000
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

// flash is a message for the next page.
type flash struct {
	Text string
	Bad  bool
}

func (s *Site) setFlash(w http.ResponseWriter, f flash) {
	value := base64.RawURLEncoding.EncodeToString([]byte(visible.Clip(f.Text, maxFlashBytes)))
	if f.Bad {
		value = "!" + value
	}
	http.SetCookie(w, s.cookie(flashCookie, value, 60))
}

func (s *Site) takeFlash(w http.ResponseWriter, r *http.Request) flash {
	value, bad := strings.CutPrefix(s.readCookie(r, flashCookie), "!")
	text, err := base64.RawURLEncoding.DecodeString(value)
	if value == "" || err != nil {
		return flash{}
	}
	http.SetCookie(w, s.cookie(flashCookie, "", -1))
	return flash{string(text), bad}
}
