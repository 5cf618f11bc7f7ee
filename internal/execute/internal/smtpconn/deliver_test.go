package smtpconn_test

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/emersion/go-smtp"

	"github.com/countersign-gate/countersign/internal/execute/internal/connector"
	"github.com/countersign-gate/countersign/internal/execute/internal/smtpconn"
	"github.com/countersign-gate/countersign/internal/execute/secret"
)

func TestOutcomeByStepAndFault(t *testing.T) {
	const second = "RCPT bob@x.example"
	for _, c := range []struct {
		step, fault string
		want        connector.Outcome
		copies      int
	}{
		{"EHLO", "421", connector.NotDone, 0},
		{"EHLO", "stall", connector.NotDone, 0},
		{"MAIL", "451", connector.NotDone, 0},
		{"MAIL", "550", connector.Refused, 0},
		{"MAIL", "hang up", connector.NotDone, 0},
		{second, "452", connector.NotDone, 0},
		{second, "550", connector.Refused, 0},
		{second, "hang up", connector.NotDone, 0},
		{second, "stall", connector.NotDone, 0},
		{"DATA", "451", connector.NotDone, 0},
		{"DATA", "554", connector.Refused, 0},
		{"DOT", "hang up", connector.Unknown, 1},
		{"DOT", "stall", connector.Unknown, 1},
		{"DOT", "babble", connector.Unknown, 1},
		{"MAIL", "never end", connector.NotDone, 0},
		{"DOT", "never end", connector.Unknown, 1},
		{"DOT", "accept and hang up", connector.Done, 1},
		{"DOT", "accept and stall", connector.Done, 1},
	} {
		t.Run(c.step+" "+c.fault, func(t *testing.T) {
			ctx, timeUp := context.WithCancel(t.Context())
			defer timeUp()
			answered := make(chan struct{})
			defer close(answered)
			box := (&mailbox{at: func(step string, conn net.Conn) error {
				if step != c.step {
					return nil
				}
				if strings.HasPrefix(c.fault, "accept") {
					_, _ = io.WriteString(conn, "250 kept\r\n")
				}
				switch c.fault {
				case "never end":
					// A client without a limit would come to the last line.
					_, _ = io.WriteString(conn, strings.Repeat("250-"+strings.Repeat("x", 400)+"\r\n", 2000)+"250 ok\r\n")
					return conn.Close()
				case "hang up", "accept and hang up":
					return conn.Close()
				case "stall":
					timeUp()
					<-answered
				case "accept and stall":
					<-answered
				case "babble":
					_, _ = io.WriteString(conn, "what?\r\n")
				default:
					reply := &smtp.SMTPError{EnhancedCode: smtp.NoEnhancedCode, Message: `"not" today`}
					_, _ = fmt.Sscan(c.fault, &reply.Code)
					return reply
				}
				return nil
			}}).start(t)
			got := connect(t, box.config).Do(ctx, greeting)
			if got.Outcome != c.want || len(box.mails()) != c.copies || (got.Result != nil) != (c.want == connector.Done) {
				t.Errorf("%d copies, %+v", len(box.mails()), got)
			}
			if len(c.fault) == 3 && !strings.Contains(got.Message, "SMTP "+c.fault+` "not" today`) {
				t.Errorf("message %s", got.Message)
			}
		})
	}
}

func TestAConnectionLostInTheContentIsNotDone(t *testing.T) {
	box := (&mailbox{at: func(step string, conn net.Conn) error {
		if step == "DATA" {
			return errors.Join(io.EOF, conn.Close())
		}
		return nil
	}}).start(t)
	// More than the sockets' buffers hold, so that the loss shows before the dot.
	long := call(`{"to":"ann@x.example","body":"`+strings.Repeat("x", 16<<20)+`"}`, "ann@x.example")
	if got := connect(t, box.config).Do(t.Context(), long); got.Outcome != connector.NotDone || len(box.mails()) != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestASilentOrAbsentServerIsNotDone(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	try := func(scheme, want string) {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		got := connect(t, smtpconn.Config{URL: scheme + listener.Addr().String(), From: "help@acme.example"}).Do(ctx, greeting)
		if got.Outcome != connector.NotDone || !strings.Contains(got.Message, want) {
			t.Errorf("%s: got %+v", scheme, got)
		}
	}
	try("smtp://", "timeout")
	try("smtps://", "timeout")
	if err := listener.Close(); err != nil {
		t.Fatal(err)
	}
	try("smtp://", "connecting")
}

func TestEncryptionAndSigningIn(t *testing.T) {
	strangers := func(c *smtpconn.Config) { c.RootCAs = x509.NewCertPool() }
	systemRoots := func(c *smtpconn.Config) { c.RootCAs = nil }
	for name, c := range map[string]struct {
		box     *mailbox
		remote  bool
		change  func(*smtpconn.Config)
		want    connector.Outcome
		message string
	}{
		"STARTTLS":                {box: &mailbox{startTLS: true, mechanism: "PLAIN"}, remote: true, want: connector.Done},
		"smtps":                   {box: &mailbox{implicitTLS: true, mechanism: "LOGIN"}, remote: true, want: connector.Done},
		"clear on loopback":       {box: &mailbox{mechanism: "PLAIN"}, want: connector.Done},
		"self-signed on loopback": {box: &mailbox{startTLS: true}, change: systemRoots, want: connector.Done},
		"clear beyond loopback":   {&mailbox{mechanism: "PLAIN"}, true, nil, connector.Refused, "STARTTLS"},
		"self-signed beyond":      {&mailbox{startTLS: true}, true, systemRoots, connector.NotDone, "certificate"},
		"other roots on loopback": {&mailbox{startTLS: true}, false, strangers, connector.NotDone, "certificate"},
		"other roots with smtps":  {&mailbox{implicitTLS: true}, false, strangers, connector.NotDone, "certificate"},
		"no known mechanism":      {&mailbox{mechanism: "GSSAPI"}, false, nil, connector.Refused, "AUTH PLAIN"},
	} {
		t.Run(name, func(t *testing.T) {
			box := c.box.start(t)
			if c.change != nil {
				c.change(&box.config)
			}
			mailer := connect(t, box.config)
			if c.remote {
				smtpconn.TreatAsRemote(mailer)
			}
			got := mailer.Do(t.Context(), greeting)
			if got.Outcome != c.want || !strings.Contains(got.Message, c.message) || (len(box.mails()) == 1) != (c.want == connector.Done) {
				t.Fatalf("%d copies, %+v", len(box.mails()), got)
			}
			for _, kept := range box.mails() {
				if kept.encrypted != (box.startTLS || box.implicitTLS) || kept.user != box.config.Username {
					t.Errorf("kept %+v", kept)
				}
			}
		})
	}
}

func TestAnEchoedPasswordCanBeScrubbed(t *testing.T) {
	box := (&mailbox{mechanism: "PLAIN"}).start(t)
	box.config.Password = `old "pass"`
	keeper := secret.NewKeeper(os.LookupEnv)
	keeper.Remember(box.config.Password)
	got := connect(t, box.config).Do(t.Context(), greeting)
	if got.Outcome != connector.Refused || !strings.HasSuffix(keeper.Scrub(got.Message), "wrong password [redacted]") {
		t.Errorf("got %+v", got)
	}
}

func TestAnInternationalAddressNeedsSMTPUTF8(t *testing.T) {
	for offered, want := range map[bool]connector.Outcome{true: connector.Done, false: connector.Refused} {
		box := (&mailbox{smtpUTF8: offered}).start(t)
		if got := connect(t, box.config).Do(t.Context(), call(`{"to":"zoë@x.example"}`, "zoë@x.example")); got.Outcome != want {
			t.Errorf("offered %v: got %+v", offered, got)
		}
	}
}

func TestNewRefusesWithoutQuotingSecrets(t *testing.T) {
	const url, from = "smtp://127.0.0.1", "help@acme.example"
	for config, want := range map[smtpconn.Config]string{
		{URL: "127.0.0.1:25", From: from}:                "smtp://host",
		{URL: url + "?password=s3cret", From: from}:      "smtp://host",
		{URL: "smtp://ann:s3cret@127.0.0.1", From: from}: "username and password",
		{URL: url, From: from, Password: "s3cret"}:       "both or neither",
		{URL: url}:               "exactly one",
		{URL: url, From: "help"}: "not a mail address",
	} {
		if _, err := smtpconn.New(config); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%+v: got %v", config, err)
		}
	}
}

func TestEHLOGivesAFullDomainOrAnAddressLiteral(t *testing.T) {
	for hostname, want := range map[string]string{
		"gate.acme.example": "gate.acme.example", "3f2a9c1b7d4e": "[127.0.0.1]", "": "[127.0.0.1]", "localhost.localdomain": "[127.0.0.1]",
		"Anns-Laptop.local": "[127.0.0.1]", "my_host.acme.example": "[127.0.0.1]", "10.0.0.7": "[127.0.0.1]",
	} {
		box := new(mailbox).start(t)
		c := connect(t, box.config)
		smtpconn.SetHostname(c, hostname)
		if got := c.Do(t.Context(), greeting); got.Outcome != connector.Done || box.mails()[0].hello != want {
			t.Errorf("%q: got %+v, %+v", hostname, got, box.mails())
		}
	}
}
