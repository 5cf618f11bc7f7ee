// Package demo runs the real server on a throwaway database, with a sample shop, a mailbox and scripted agents.
package demo

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"embed"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/countersign-gate/countersign/internal/app/server"
	"github.com/countersign-gate/countersign/internal/base/fault"
	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/manage/account"
	"github.com/countersign-gate/countersign/internal/ui/web"
)

//go:embed workspace.yaml playground.html
var files embed.FS

// demo is one run.
type demo struct {
	server   *server.Server
	services *services
	engine   *engine
	// keys holds each scripted agent's key. It is complete before anyone is given the link.
	keys map[string]string
}

// Run serves the demo on listen until ctx ends. Once the Inbox is full it calls ready with a link that signs in.
func Run(ctx context.Context, listen string, log *slog.Logger, ready func(link string)) (err error) {
	folder, err := os.MkdirTemp("", "countersign-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
	d := &demo{keys: map[string]string{}}
	if d.services, err = startServices(ctx); err != nil {
		return err
	}
	defer d.services.stop()
	if d.engine, err = startEngine(ctx); err != nil {
		return err
	}
	defer d.engine.stop()

	text, err := files.ReadFile("workspace.yaml")
	if err != nil {
		return err
	}
	addresses := strings.NewReplacer("SHOP_URL", d.services.shopURL, "MAIL_URL", d.services.mailURL, "ENGINE_ADDRESS", d.engine.address)
	file, err := workspace.Load(workspace.Source{Name: "demo", Data: []byte(addresses.Replace(string(text)))})
	if err != nil {
		return err
	}
	owner := account.SignIn{Email: "you@acme.example", Password: rand.Text()}
	d.server, err = server.Open(ctx, server.Config{
		DB: filepath.Join(folder, "demo.db"), Listen: listen, Files: []*workspace.File{file}, OwnerEmail: owner.Email, OwnerPassword: owner.Password,
		Log: log, Now: time.Now, LookupEnv: d.services.lookupEnv,
	})
	if err != nil {
		return err
	}
	session, err := d.server.Site.Accounts.SignIn(ctx, owner)
	pass := rand.Text()
	d.server.Site.HandleOpen("GET /demo", func(v *web.Visit) error {
		if subtle.ConstantTimeCompare([]byte(v.Query("pass")), []byte(pass)) != 1 {
			return fault.New(fault.Unauthenticated, "this is not the link that this run of the demo printed")
		}
		visitor, err := d.server.Site.Accounts.SignIn(v.Context(), owner)
		if err != nil {
			return err
		}
		v.SignIn(visitor)
		return v.Redirect("/inbox", "")
	})
	d.addPlayground()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	stopped := make(chan error, 1)
	go func() { stopped <- d.server.Run(ctx) }()
	if err == nil {
		err = d.play(ctx, session)
	}
	if err == nil {
		ready(d.server.PublicURL + "/demo?pass=" + pass)
	} else {
		stop()
	}
	return errors.Join(err, <-stopped)
}
