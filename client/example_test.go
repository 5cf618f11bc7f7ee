package client_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/countersign-gate/countersign/client"
	"github.com/countersign-gate/countersign/internal/app/server"
	"github.com/countersign-gate/countersign/internal/manage/account"
	"github.com/countersign-gate/countersign/internal/manage/delegation"
)

func Example() {
	url, key, stop := startServer()
	defer stop()
	ctx := context.Background()
	countersign := &client.Client{URL: url, Key: key}

	task, err := countersign.Propose(ctx, client.Proposal{
		Action:         "tasks.create",
		Parameters:     map[string]string{"title": "Call Ann about her order"},
		IdempotencyKey: "call-ann",
	})
	check(err)
	fmt.Println(task.Decision, task.State)
	// Output: permit succeeded
}

func ExampleClient_Wait() {
	url, key, stop := startServer()
	defer stop()
	ctx := context.Background()
	countersign := &client.Client{URL: url, Key: key}

	asked, err := countersign.Propose(ctx, client.Proposal{
		Action:     "scopes.request",
		Parameters: map[string]string{"scope": "tasks.*", "why": "To hand work over"},
	})
	check(err)
	fmt.Println(asked.State, "by", asked.Reason)

	// Nobody answers here, so the agent gives up waiting and takes the request back.
	patience, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	if _, err := countersign.Wait(patience, asked.TraceID); err != nil {
		asked, err = countersign.Withdraw(ctx, asked.TraceID)
		check(err)
	}
	fmt.Println(asked.State)
	// Output:
	// held by floor.integration
	// withdrawn
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// startServer does what `countersign serve` and `countersign delegate starter` do.
func startServer() (url, key string, stop func()) {
	folder, err := os.MkdirTemp("", "example")
	check(err)
	ctx, cancel := context.WithCancel(context.Background())
	owner := account.SignIn{Email: "you@example.com", Password: "an example's password"}
	s, err := server.Open(ctx, server.Config{
		DB: filepath.Join(folder, "db"), Listen: "127.0.0.1:0", OwnerEmail: owner.Email, OwnerPassword: owner.Password,
		Log: slog.New(slog.DiscardHandler), Now: time.Now, LookupEnv: func(string) (string, bool) { return "", false },
	})
	check(err)
	stopped := make(chan error)
	go func() { stopped <- s.Run(ctx) }()
	session, err := s.Site.Accounts.SignIn(ctx, owner)
	check(err)
	person, err := s.Site.Accounts.Person(ctx, session.Token)
	check(err)
	job, err := s.Site.Delegations.Create(ctx, person, delegation.NewDelegation{Agent: "starter", Title: "An example"})
	check(err)
	return s.URL, job.Key, func() {
		cancel()
		check(<-stopped)
		check(os.RemoveAll(folder))
	}
}
