package smtpconn_test

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/execute/internal/connector"
	"github.com/countersign-gate/countersign/internal/execute/internal/smtpconn"
)

const (
	username = "gateway"
	password = "s3cret pass"
)

// mailbox is a real SMTP server on loopback.
type mailbox struct {
	startTLS, implicitTLS, smtpUTF8 bool
	mechanism                       string
	// at is called at each step: EHLO, MAIL, RCPT and its address, DATA, and DOT once the mail is kept.
	at func(step string, conn net.Conn) error

	config smtpconn.Config
	mu     sync.Mutex
	kept   []keptMail
}

type keptMail struct {
	hello, from, user, content string
	to                         []string
	encrypted                  bool
}

func (m *mailbox) start(t *testing.T) *mailbox {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	m.config = smtpconn.Config{URL: "smtp://" + listener.Addr().String(), From: "Acme <help@acme.example>"}
	server := smtp.NewServer(smtp.BackendFunc(func(conn *smtp.Conn) (smtp.Session, error) {
		v := &visit{box: m, conn: conn}
		return v, v.step("EHLO")
	}))
	server.AllowInsecureAuth, server.EnableSMTPUTF8, server.MaxLineLength = true, m.smtpUTF8, 1000
	server.ErrorLog = log.New(io.Discard, "", 0)
	if m.startTLS || m.implicitTLS {
		lender := httptest.NewTLSServer(nil) // for its certificate, which names 127.0.0.1
		lender.Close()
		server.TLSConfig = &tls.Config{Certificates: lender.TLS.Certificates}
		m.config.RootCAs = x509.NewCertPool()
		m.config.RootCAs.AddCert(lender.Certificate())
	}
	if m.implicitTLS {
		m.config.URL, listener = "smtps://"+listener.Addr().String(), tls.NewListener(listener, server.TLSConfig)
	}
	if m.mechanism != "" {
		m.config.Username, m.config.Password = username, password
	}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _, _ = server.Close(), listener.Close() })
	return m
}

func (m *mailbox) mails() []keptMail {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.kept
}

func connect(t *testing.T, config smtpconn.Config) connector.Connector {
	t.Helper()
	c, err := smtpconn.New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func call(parameters string, checked ...string) connector.Call {
	return connector.Call{TraceID: "trace-1", Operation: "send", Parameters: jsontext.Value(parameters), To: checked}
}

var greeting = call(`{"to":"ann@x.example","cc":"bob@x.example","subject":"Hi","body":"Hello"}`, "ann@x.example", "bob@x.example")

type visit struct {
	box  *mailbox
	conn *smtp.Conn
	mail keptMail
}

func (v *visit) step(name string) error {
	if v.box.at == nil {
		return nil
	}
	return v.box.at(name, v.conn.Conn())
}

func (v *visit) Reset()        {}
func (v *visit) Logout() error { return nil }

func (v *visit) AuthMechanisms() []string {
	if v.box.mechanism == "" {
		return nil
	}
	return []string{v.box.mechanism}
}

func (v *visit) Auth(mechanism string) (sasl.Server, error) {
	check := func(_, user, given string) error {
		if given != password {
			return &smtp.SMTPError{Code: 535, Message: "wrong password " + given}
		}
		v.mail.user = user
		return nil
	}
	if mechanism == "LOGIN" {
		return &loginServer{check: check}, nil
	}
	return sasl.NewPlainServer(check), nil
}

type loginServer struct {
	check     sasl.PlainAuthenticator
	responses []string
}

func (l *loginServer) Next(response []byte) ([]byte, bool, error) {
	if l.responses = append(l.responses, string(response)); len(l.responses) < 3 {
		return []byte("Next:"), false, nil
	}
	return nil, true, l.check("", l.responses[1], l.responses[2])
}

func (v *visit) Mail(from string, _ *smtp.MailOptions) error {
	v.mail.hello, v.mail.from = v.conn.Hostname(), from
	_, v.mail.encrypted = v.conn.TLSConnectionState()
	return v.step("MAIL")
}

func (v *visit) Rcpt(to string, _ *smtp.RcptOptions) error {
	v.mail.to = append(v.mail.to, to)
	return v.step("RCPT " + to)
}

func (v *visit) Data(r io.Reader) error {
	if err := v.step("DATA"); err != nil {
		return err
	}
	content, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	v.mail.content = string(content)
	v.box.mu.Lock()
	v.box.kept = append(v.box.kept, v.mail)
	v.box.mu.Unlock()
	return v.step("DOT")
}
