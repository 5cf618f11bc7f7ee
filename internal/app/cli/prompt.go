package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/term"
)

func (a *app) onTerminal() bool { return term.IsTerminal(int(a.stdin.Fd())) }

// readLine reads one line of stdin, without its ending. A terminal delivers no more than that.
func (a *app) readLine() (string, error) {
	lines, err := a.readLines(1)
	return lines[0], err
}

// readLines is [app.readLine] for count lines. Those that stdin lacks are empty.
func (a *app) readLines(count int) ([]string, error) {
	lines, stdin := make([]string, count), bufio.NewReader(io.LimitReader(a.stdin, 64<<10))
	for i := range lines {
		line, err := stdin.ReadString('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return lines, fmt.Errorf("cannot read stdin: %w", err)
		}
		lines[i] = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
	}
	return lines, nil
}

// confirm asks a question, to which anything but yes is no.
func (a *app) confirm(question string) (bool, error) {
	a.stderr.write(question + " [y/N] ")
	line, err := a.readLine()
	answer := strings.ToLower(strings.TrimSpace(line))
	return answer == "y" || answer == "yes", err
}

// askHidden reads a line without showing it. If it is interrupted, it gives the terminal its echo back.
func (a *app) askHidden(ctx context.Context, prompt string) (string, error) {
	ctx, release := interruptible(ctx)
	defer release()
	fd := int(a.stdin.Fd())
	before, err := term.GetState(fd)
	if err != nil {
		return "", err
	}
	a.stderr.write(prompt)
	defer a.stderr.write("\n")
	var line []byte
	read := make(chan error, 1)
	go func() {
		var err error
		line, err = term.ReadPassword(fd)
		read <- err
	}()
	select {
	case err := <-read:
		return string(line), err
	case <-ctx.Done():
		return "", errors.Join(errors.New("interrupted, and nothing was sent"), term.Restore(fd, before))
	}
}
