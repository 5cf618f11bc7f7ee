package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/countersign-gate/countersign/internal/app/demo"
	"github.com/countersign-gate/countersign/internal/app/server"
	"github.com/countersign-gate/countersign/internal/base/capacity"
	"github.com/countersign-gate/countersign/internal/base/safetext"
	"github.com/countersign-gate/countersign/internal/record/store"
	"github.com/countersign-gate/countersign/internal/ui/web"
)

const (
	envOwnerEmail    = "COUNTERSIGN_OWNER_EMAIL"
	envOwnerPassword = "COUNTERSIGN_OWNER_PASSWORD"
)

func (a *app) serve() *cobra.Command {
	var (
		config    = server.Config{Now: time.Now, LookupEnv: os.LookupEnv}
		paths     []string
		logFormat string
	)
	cmd := command("serve", "Run the server", func(ctx context.Context, _ []string) (err error) {
		if config.Log, err = a.logger(logFormat); err != nil {
			return err
		}
		if config.OwnerEmail, config.OwnerPassword, err = takeOwner(); err != nil {
			return err
		}
		if config.DB == "" || config.Listen == "" {
			return errors.New("--db or --listen is empty: give it a value, or leave it out")
		}
		for _, path := range paths {
			file, err := a.loadOrExplain(path)
			if err != nil {
				return err
			}
			for _, warning := range file.Warnings {
				config.Log.Warn(warning.String(), "workspace", file.ID)
			}
			config.Files = append(config.Files, file)
		}
		config.LoginFile = loginFile()
		return a.runServer(ctx, config)
	})
	cmd.Long = "Run the server until SIGINT or SIGTERM, then finish the calls in flight. A second signal ends it at once.\n\n" +
		"With nobody signed up yet, it prints the command that makes the first owner, or makes\nthem from " +
		envOwnerEmail + " and " + envOwnerPassword + "."
	flags := cmd.Flags()
	databaseFlag(cmd, &config.DB)
	keyFlag(cmd, &config.TrailKey)
	flags.StringVar(&config.Listen, "listen", defaultListen, "the `HOST:PORT` to listen on")
	flags.StringVar(&config.PublicURL, "public-url", "", "the `URL` at which people reach the server, if it is behind a proxy")
	flags.StringVar(&config.Gate, "gate", store.EngineGate, "the `GATE`: engine, or local, which permits everything and is for development only")
	flags.IntVar(&config.MaxQueued, "max-queued", store.DefaultMaxQueued, "refuse new permits for a connector when `N` actions wait for it")
	flags.StringArrayVar(&paths, "apply", nil, "put the workspace file or folder at `PATH` in force; repeat for each workspace")
	flags.StringVar(&logFormat, "log-format", "text", "the log's `FORMAT`, text or json")
	bindFlagsToEnv(cmd)
	return cmd
}

// bindFlagsToEnv lets an environment variable set each of a command's flags that the command line does not.
func bindFlagsToEnv(cmd *cobra.Command) {
	var flags []*pflag.Flag
	variable := func(flag *pflag.Flag) string {
		return "COUNTERSIGN_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		flag.Usage += " [$" + variable(flag) + "]"
		flags = append(flags, flag)
	})
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		for _, flag := range flags {
			value := os.Getenv(variable(flag))
			if flag.Changed || value == "" {
				continue
			}
			if repeatable, ok := flag.Value.(pflag.SliceValue); ok {
				err = repeatable.Replace(filepath.SplitList(value))
			} else {
				err = flag.Value.Set(value)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", variable(flag), err)
			}
		}
		return nil
	}
}

// takeOwner removes what it reads from the environment, where a connector's {env: NAME} or a child could find it.
func takeOwner() (email, password string, err error) {
	email, password = os.Getenv(envOwnerEmail), os.Getenv(envOwnerPassword)
	return email, password, errors.Join(os.Unsetenv(envOwnerEmail), os.Unsetenv(envOwnerPassword))
}

func (a *app) logger(format string) (*slog.Logger, error) {
	switch format {
	case "text":
		return slog.New(slog.NewTextHandler(a.stderr.file, nil)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(a.stderr.file, nil)), nil
	default:
		return nil, fmt.Errorf("there is no log format %q: set --log-format to text or json", format)
	}
}

func (a *app) runServer(ctx context.Context, config server.Config) error {
	ctx, release := interruptible(ctx)
	defer release()
	server.TuneGC()
	capacity.AddThreads()
	s, err := server.Open(ctx, config)
	if err != nil {
		return err
	}
	listening := struct {
		URL     string             `json:"url"`
		Invite  string             `json:"invite,omitempty"`
		Confirm []confirmationLink `json:"confirm,omitempty"`
	}{s.URL, s.SetupInvite, confirmationLinks(s.PublicURL, s.Unconfirmed)}
	shown := a.show(listening, func(p *printer) {
		p.linef("Countersign is listening on %s", s.URL)
		if config.Gate == store.LocalGate {
			p.linef("It is ungoverned: every valid proposal is permitted.")
		}
		p.confirmationLinks(listening.Confirm)
		if s.SetupInvite != "" {
			p.linef("\nNobody can sign in yet. To become the first owner, open this link, which works once:\n\n  %s\n", web.JoinLink(s.PublicURL, s.SetupInvite))
			p.linef("Or run this, with your address for YOU:\n\n  %s\n",
				safetext.Shell("countersign", "login", "--invite", s.SetupInvite, "--email", "YOU", "--url", s.PublicURL))
		}
	})
	defer context.AfterFunc(ctx, func() { config.Log.Info("finishing the calls in flight; a second signal ends the server at once") })()
	return errors.Join(shown, s.Run(ctx))
}

func (a *app) demo() *cobra.Command {
	var listen string
	cmd := command("demo", "Try it out, with a sample shop, mailbox and agents", func(ctx context.Context, _ []string) error {
		ctx, release := interruptible(ctx)
		defer release()
		log := slog.New(slog.NewTextHandler(a.stderr.file, &slog.HandlerOptions{Level: slog.LevelError}))
		return demo.Run(ctx, listen, log, func(link string) {
			_ = a.show(struct {
				Link string `json:"link"`
			}{link}, func(p *printer) {
				p.linef("The demo is running. This link signs you in:\n\n  %s\n\nCtrl-C ends it, and nothing is kept.", link)
			})
		})
	})
	cmd.Flags().StringVar(&listen, "listen", defaultListen, "the `HOST:PORT` to listen on")
	bindFlagsToEnv(cmd)
	return cmd
}
