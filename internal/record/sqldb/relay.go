package sqldb

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	relayChannel = "countersign"
	// messagesPerNotification keeps a notification under PostgreSQL's 8,000 bytes.
	messagesPerNotification = 40
	relayPing               = 10 * time.Second
	relayReconnect          = 250 * time.Millisecond
)

// relay carries messages between nodes with LISTEN and NOTIFY. A notification is the sender, then a message on each line.
type relay struct {
	node    string
	options Options
	stop    func()
}

// startRelay listens until it is stopped. lost is called when a connection that worked has broken.
func startRelay(config *pgx.ConnConfig, options Options, lost func()) *relay {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	r := &relay{node: rand.Text(), options: options, stop: func() {
		cancel()
		<-done
	}}
	go func() {
		defer close(done)
		for ctx.Err() == nil {
			if conn, err := pgx.ConnectConfig(ctx, config); err == nil {
				r.listen(ctx, conn)
				lost()
			}
			select {
			case <-time.After(relayReconnect):
			case <-ctx.Done():
			}
		}
	}()
	return r
}

func (r *relay) listen(ctx context.Context, conn *pgx.Conn) {
	defer func() { _ = conn.Close(ctx) }()
	if !r.options.Alongside && registerNode(ctx, conn) != nil {
		return
	}
	if _, err := conn.Exec(ctx, "LISTEN "+relayChannel); err != nil {
		return
	}
	// Whatever was sent while nobody listened is lost.
	r.options.Missed()
	for {
		quiet, cancel := context.WithTimeout(ctx, relayPing)
		notification, err := conn.WaitForNotification(quiet)
		cancel()
		if err == nil {
			r.receive(notification.Payload)
			continue
		}
		answer, cancel := context.WithTimeout(ctx, readTimeout)
		err = conn.Ping(answer)
		cancel()
		if err != nil {
			return
		}
	}
}

func (r *relay) notifications(messages []string) (notifications []string) {
	for chunk := range slices.Chunk(messages, messagesPerNotification) {
		notifications = append(notifications, r.node+"\n"+strings.Join(chunk, "\n"))
	}
	return notifications
}

func (r *relay) receive(notification string) {
	if lines := strings.Split(notification, "\n"); lines[0] != r.node {
		for _, message := range lines[1:] {
			r.options.Receive(message)
		}
	}
}
