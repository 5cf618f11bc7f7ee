package mcpconn

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/countersign-gate/countersign/internal/execute/internal/connector"
)

// maxUnanswered is how many of a server's own requests wait for their answer. Further ones get none.
const maxUnanswered = 64

// stdioLink speaks to a child process, a message to a line.
type stdioLink struct {
	child *child
	// writing is held while a line is written.
	writing *semaphore.Weighted
	// ended is closed when the child's output has been read to its end.
	ended   chan struct{}
	running sync.WaitGroup

	mu      sync.Mutex
	waiting map[int64]chan message
}

func dialStdio(config Config, notified func(string)) (link, error) {
	// Starting in a missing folder would blame the program.
	if config.Dir != "" {
		if info, err := os.Stat(config.Dir); err != nil || !info.IsDir() {
			return nil, fmt.Errorf("cannot start the MCP server: there is no folder %s: make it, or correct the connector's cwd", config.Dir)
		}
	}
	child, err := startChild(config)
	if err != nil {
		return nil, fmt.Errorf("cannot start the MCP server: %w: install it, or correct the connector's command", err)
	}
	l := &stdioLink{child: child, writing: semaphore.NewWeighted(1), ended: make(chan struct{}), waiting: map[int64]chan message{}}
	// The reader never writes, or it and a child that is also writing could block each other.
	asked := make(chan message, maxUnanswered)
	l.running.Go(func() {
		l.read(asked, notified)
		close(asked)
		close(l.ended)
		child.stop()
	})
	l.running.Go(func() {
		for m := range asked {
			_ = l.write(context.Background(), m.declined())
		}
	})
	return l, nil
}

func (l *stdioLink) read(asked chan<- message, notified func(string)) {
	lines := bufio.NewReaderSize(l.child.stdout, 64<<10)
	for throttle, err := newThrottle(), error(nil); err == nil; {
		line := &frame{throttle: throttle}
		err = readLine(lines, func(piece []byte) { _, _ = line.Write(piece) })
		switch m, ok := line.message(); {
		case !ok:
		case m.Method == "":
			if l.deliver(m) {
				continue
			}
		case m.ID == nil:
			notified(m.Method)
		case len(asked) < cap(asked):
			asked <- message{ID: m.ID, Method: m.Method}
		}
		line.discard()
	}
}

// deliver gives a reply to whoever waits for it, and reports whether anyone does.
func (l *stdioLink) deliver(m message) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	reply := l.waiting[m.replyTo()]
	if reply != nil {
		delete(l.waiting, m.replyTo())
		reply <- m
	}
	return reply != nil
}

func (l *stdioLink) exchange(ctx context.Context, r request) (message, error) {
	line, err := r.encode()
	if err != nil {
		return message{}, err
	}
	if r.ID == 0 {
		return message{}, l.write(ctx, line)
	}
	reply := make(chan message, 1)
	l.mu.Lock()
	l.waiting[r.ID] = reply
	l.mu.Unlock()
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if delete(l.waiting, r.ID); len(reply) > 0 {
			(<-reply).close()
		}
	}()
	if err := l.write(ctx, line); err != nil {
		return message{}, err
	}
	select {
	case m := <-reply:
		return m, nil
	case <-ctx.Done():
	case <-l.ended:
	}
	if len(reply) > 0 {
		return <-reply, nil
	}
	return message{}, l.child.awaitExit(ctx)
}

func (l *stdioLink) write(ctx context.Context, line []byte) error {
	if l.writing.Acquire(ctx, 1) != nil {
		return connector.UnsentError{Err: errors.New("the server's process did not take it in time")}
	}
	defer l.writing.Release(1)
	// Half a line cannot be taken back, so a child that stops reading in the middle of one is replaced.
	defer context.AfterFunc(ctx, l.child.stop)()
	n, err := l.child.stdin.Write(line)
	if err == nil {
		return nil
	}
	l.child.stop()
	if err = l.child.awaitExit(ctx); n < len(line)-len("\n") {
		return connector.UnsentError{Err: err}
	}
	return err
}

func (l *stdioLink) broken() <-chan struct{} { return l.ended }

func (l *stdioLink) stderrSuffix() string {
	if text := l.child.stderr.String(); text != "" {
		return "; its stderr ends: " + text
	}
	return ""
}

func (l *stdioLink) close() {
	l.child.stop()
	<-l.child.gone
	l.running.Wait()
	_ = l.child.stdout.Close()
}
