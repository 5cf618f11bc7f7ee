package store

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
	// signalsPerMessage keeps a notification under PostgreSQL's 8,000 bytes.
	signalsPerMessage = 40
	relayPing         = 10 * time.Second
	relayReconnect    = 250 * time.Millisecond
)

// relay carries signals between nodes with LISTEN and NOTIFY. A message is the sender, then a signal on each line.
type relay struct {
	node string
	hub  *signals
	stop func()
}

// startRelay listens until it is stopped. serving shows that a node is running. lost is called when a connection that
// worked has broken.
func startRelay(config *pgx.ConnConfig, hub *signals, serving bool, lost func()) *relay {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	r := &relay{node: rand.Text(), hub: hub, stop: func() {
		cancel()
		<-done
	}}
	go func() {
		defer close(done)
		for ctx.Err() == nil {
			if conn, err := pgx.ConnectConfig(ctx, config); err == nil {
				r.listen(ctx, conn, serving)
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

func (r *relay) listen(ctx context.Context, conn *pgx.Conn, serving bool) {
	defer func() { _ = conn.Close(ctx) }()
	if serving && showPresence(ctx, conn) != nil {
		return
	}
	if _, err := conn.Exec(ctx, "LISTEN "+relayChannel); err != nil {
		return
	}
	// Whatever was sent while nobody listened is lost, so everyone has to look.
	r.hub.wakeAll()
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

func (r *relay) messages(signals []Signal) (messages []string) {
	var lines []string
	for _, s := range signals {
		// The node that queues work claims it. The others find what it leaves on their next sweep.
		if s.Kind != ActionQueued && s.Kind != NoticeQueued {
			lines = append(lines, string(s.Kind)+" "+s.Workspace+" "+s.Name)
		}
	}
	for chunk := range slices.Chunk(lines, signalsPerMessage) {
		messages = append(messages, r.node+"\n"+strings.Join(chunk, "\n"))
	}
	return messages
}

func (r *relay) receive(message string) {
	lines := strings.Split(message, "\n")
	if lines[0] == r.node {
		return
	}
	for _, line := range lines[1:] {
		if words := strings.Split(line, " "); len(words) == 3 {
			r.hub.send(Signal{SignalKind(words[0]), words[1], words[2]})
		}
	}
}
