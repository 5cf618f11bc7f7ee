package smtpconn_test

import (
	"flag"
	"io"
	"mime"
	"mime/quotedprintable"
	"net"
	"net/mail"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"pgregory.net/rapid"

	"github.com/countersign-gate/countersign/internal/execute/internal/connector"
)

func TestMain(m *testing.M) {
	// A default: -rapid.seed on the command line still wins.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func parse(t rapid.TB, kept keptMail) *mail.Message {
	message, err := mail.ReadMessage(strings.NewReader(kept.content))
	if err != nil {
		t.Fatalf("%v in %q", err, kept.content)
	}
	return message
}

func TestEnvelopeAndHeaders(t *testing.T) {
	box := new(mailbox).start(t)
	everyone := []string{"ann@x.example", "bob@x.example", "zoe@x.example", "boss@y.example"}
	send := call(`{"to":"\"Lee, Ann\" <ANN@X.example>, bob@x.example","cc":["\"Zoë \\\\ Z\" <zoe@x.example>"],
		"bcc":["boss@y.example","ann@x.example"],"subject":"Hi","body":"Hello"}`, everyone...)
	c := connect(t, box.config)
	for try := range 2 {
		got := c.Do(t.Context(), send)
		if got.Outcome != connector.Done || string(got.Result) != `{"message_id":"<trace-1@acme.example>","server_reply":"2.0.0 OK: queued"}` || got.Message != "" {
			t.Fatalf("got %+v", got)
		}
		kept := box.mails()[try]
		if kept.from != "help@acme.example" || !slices.Equal(kept.to, append([]string{"ANN@x.example"}, everyone[1:]...)) || strings.Contains(kept.content, "boss") {
			t.Errorf("kept %+v", kept)
		}
		header := parse(t, kept).Header
		if _, err := header.Date(); err != nil || header.Get("Message-ID") != "<trace-1@acme.example>" ||
			header.Get("To") != `"Lee, Ann" <ANN@x.example>, <bob@x.example>` || header.Get("Subject") != "Hi" {
			t.Errorf("headers %v", header)
		}
		if cc, err := header.AddressList("Cc"); err != nil || len(cc) != 1 || cc[0].Name != `Zoë \ Z` {
			t.Errorf("cc %v, %v", cc, err)
		}
	}
}

func TestTheReaderSeesWhatWasApproved(t *testing.T) {
	box := new(mailbox).start(t)
	c := connect(t, box.config)
	textOf := func(pieces ...string) *rapid.Generator[string] {
		pieces = append(pieces, "a", " b", ".", "é😀", "=?utf-8?q?x?=", "Bcc: eve@x.example", strings.Repeat("x", 1200))
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 8), func(p []string) string { return strings.Join(p, "") })
	}
	rapid.Check(t, func(t *rapid.T) {
		subject := strings.TrimSpace(textOf().Draw(t, "subject"))
		body := textOf("\n", "\r", "\r\n.\r\n", "\n.\n", "\x00", " \n").Draw(t, "body")
		parameters, err := json.Marshal(map[string]string{"to": "ann@x.example", "subject": subject, "body": body})
		if err != nil {
			t.Fatal(err)
		}
		before := len(box.mails())
		if got := c.Do(t.Context(), call(string(parameters), "ann@x.example")); got.Outcome != connector.Done || len(box.mails()) != before+1 {
			t.Fatalf("got %+v", got)
		}
		message := parse(t, box.mails()[before])
		if got, err := new(mime.WordDecoder).DecodeHeader(message.Header.Get("Subject")); err != nil || got != subject || len(message.Header) != 8 {
			t.Fatalf("subject %q, %v, in %v", got, err, message.Header)
		}
		lines := func(text string) string {
			return strings.TrimSuffix(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")
		}
		if got, err := io.ReadAll(quotedprintable.NewReader(message.Body)); err != nil || lines(string(got)) != lines(body) {
			t.Fatalf("body %q, %v", got, err)
		}
	})
}

func TestRefusedBeforeConnecting(t *testing.T) {
	box := (&mailbox{at: func(step string, _ net.Conn) error {
		t.Errorf("the server saw %s", step)
		return nil
	}}).start(t)
	c := connect(t, box.config)
	refused := func(send connector.Call, want string) {
		if got := c.Do(t.Context(), send); got.Outcome != connector.Refused || !strings.Contains(got.Message, want) {
			t.Errorf("%s: got %+v", send.Parameters, got)
		}
	}
	for parameters, want := range map[string]string{
		`{"to":"ann@x.example, eve@y.example"}`:                      "to holds eve@y.example",
		`{"to":"ann@x.example","cc":["eve@y.example"]}`:              "cc holds eve@y.example",
		`{"to":"ann@x.example","bcc":"eve@y.example"}`:               "bcc holds eve@y.example",
		`{"to":"ann@x.example\r\nBcc: eve@y.example"}`:               "line break",
		`{"to":"ann@x.example","subject":"a\r\nBcc: eve@y.example"}`: "line break",
		`{"to":"ann"}`:                    "not a mail address",
		`{"to":[7]}`:                      "list of strings",
		`{"to":[],"cc":null}`:             "no recipient",
		`{"to":"ann@x.example","body":7}`: "strings",
	} {
		refused(call(parameters, "ann@x.example"), want)
	}
	otherOperation, oddTrace := greeting, greeting
	otherOperation.Operation, oddTrace.TraceID = "post", "a\r\nb"
	refused(otherOperation, "use send")
	refused(oddTrace, "Message-ID")
}
