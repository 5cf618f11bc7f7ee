package testbed

import (
	"io"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/emersion/go-smtp"
)

// Mailbox is an SMTP server that keeps what it is sent.
type Mailbox struct {
	URL string

	mu       sync.Mutex
	messages []Message
	hangUp   bool
}

// Message is one mail, with the recipients of its envelope.
type Message struct {
	To   []string
	Text string
}

// NewMailbox starts a mailbox.
func NewMailbox(t testing.TB) *Mailbox {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	Must(t, err)
	box := &Mailbox{URL: "smtp://" + listener.Addr().String()}
	server := smtp.NewServer(smtp.BackendFunc(func(conn *smtp.Conn) (smtp.Session, error) { return &mailSession{box: box, conn: conn}, nil }))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return box
}

// Messages returns the mail so far.
func (b *Mailbox) Messages() []Message {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.messages)
}

// HangUpNext has the server keep the next message, and hang up without saying so.
func (b *Mailbox) HangUpNext() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.hangUp = true
}

type mailSession struct {
	box  *Mailbox
	conn *smtp.Conn
	to   []string
}

func (s *mailSession) Reset()                               { s.to = nil }
func (s *mailSession) Logout() error                        { return nil }
func (s *mailSession) Mail(string, *smtp.MailOptions) error { return nil }

func (s *mailSession) Rcpt(to string, _ *smtp.RcptOptions) error {
	s.to = append(s.to, to)
	return nil
}

func (s *mailSession) Data(r io.Reader) error {
	text, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	s.box.mu.Lock()
	defer s.box.mu.Unlock()
	s.box.messages = append(s.box.messages, Message{To: s.to, Text: string(text)})
	if s.box.hangUp {
		s.box.hangUp = false
		return s.conn.Conn().Close()
	}
	return nil
}
