package pages_test

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/base/action"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

func startAt(t *testing.T, publicURL string) *World {
	w := New(t)
	config := w.Config(File)
	config.PublicURL = publicURL
	w.Node = w.Run(config)
	w.Owner = w.SignIn(OwnerEmail, "acme")
	return w
}

func TestCookieFlags(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		publicURL, name, path string
		secure                bool
	}{
		{"", sessionCookie, "/", false},
		{"https://gate.example", "__Host-" + sessionCookie, "/", true},
		{"https://gate.example/tools/", sessionCookie, "/tools", true},
	} {
		w := startAt(t, c.publicURL)
		cookie, err := http.ParseSetCookie(newVisitor(t, w.URL).post("/signin", signInForm("")).header.Get("Set-Cookie"))
		Must(t, err)
		Equal(t, "name", cookie.Name, c.name)
		Equal(t, "path", cookie.Path, c.path)
		Equal(t, "domain", cookie.Domain, "")
		Equal(t, "Secure", cookie.Secure, c.secure)
		Equal(t, "HttpOnly", cookie.HttpOnly, true)
		Equal(t, "SameSite", cookie.SameSite, http.SameSiteLaxMode)
		Equal(t, "it expires", cookie.MaxAge > 0, true)
	}
}

func TestBehindAProxy(t *testing.T) {
	t.Parallel()
	// The host is the one in httptest's certificate. The visitor dials the test's proxy, whatever the name.
	const origin, prefix = "https://example.com", "/tools/countersign"
	for name, strip := range map[string]string{"path passed on": "", "path stripped": prefix} {
		t.Run(name, func(t *testing.T) {
			w := startAt(t, origin+prefix)
			agent := w.Owner.Delegate("support")
			id := refund(agent, "A-1")
			behind, err := url.Parse(w.URL)
			Must(t, err)
			proxy := httptest.NewTLSServer(http.StripPrefix(strip, &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(behind) }}))
			t.Cleanup(proxy.Close)
			v := newVisitor(t, origin)
			v.client.Transport = &http.Transport{
				TLSClientConfig: proxy.Client().Transport.(*http.Transport).TLSClientConfig,
				DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
					return new(net.Dialer).DialContext(ctx, network, proxy.Listener.Addr().String())
				},
			}

			card := prefix + "/inbox/" + id
			form := v.get(v.get(card).location()).form("email", OwnerEmail, "password", Password)
			Equal(t, "after signing in", v.post(prefix+"/signin", form, "Origin", origin).location(), card)
			Equal(t, "the front door", v.get(prefix+"/").location(), prefix+"/inbox")
			for _, path := range []string{
				"/inbox/" + id, "/inbox/" + id + "/edit", "/inbox/review?id=" + id, "/overview", "/delegations", "/delegations/new",
				"/delegations/" + agent.Delegation, "/agents", "/agents/support", "/activity", "/activity/" + id, "/dead-letter", "/people",
			} {
				for _, link := range v.get(prefix + path).want(http.StatusOK).links() {
					if !strings.HasPrefix(link, prefix+"/") || strings.Count(link, prefix) > 1 {
						t.Fatalf("%s links to %s", path, link)
					}
					if strings.Contains(link, "/static/") {
						v.get(link).want(http.StatusOK)
					}
				}
			}

			form = v.get(card).form("answer", "approve", "email", "max@acme.example", "role", "member", "agent", "support", "title", "A job")
			v.post(card+"/answer", form, "Origin", "http://example.com").want(http.StatusForbidden)
			Equal(t, "after answering", v.post(card+"/answer", form, "Origin", origin).location(), prefix+"/inbox")
			agent.Await(id, action.Succeeded)
			Contains(t, v.get(prefix+"/inbox").body, "Approved: Refund order A-1")
			Contains(t, v.submit(prefix+"/people", form, "Origin", origin).body, origin+prefix+"/join?invite=")
			Contains(t, v.submit(prefix+"/delegations", form, "Origin", origin).body, "COUNTERSIGN_URL=", origin+prefix)
		})
	}
}
