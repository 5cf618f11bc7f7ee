package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/countersign-gate/countersign/internal/app/apiclient"
)

const (
	envToken = "COUNTERSIGN_TOKEN"
	envKey   = "COUNTERSIGN_KEY"

	defaultListen = "127.0.0.1:7420"
)

// savedLogin is what login keeps. Its token goes to its URL and nowhere else.
type savedLogin struct {
	URL       string `json:"url"`
	Email     string `json:"email"`
	Workspace string `json:"workspace"`
	Token     string `json:"token,omitempty"`
}

func loginPath() (string, error) {
	folder, err := os.UserConfigDir()
	return filepath.Join(folder, "countersign", "login.json"), err
}

// loginFile is loginPath, or "" for a user who has nowhere to save a sign-in.
func loginFile() string {
	if path, err := loginPath(); err == nil {
		return path
	}
	return ""
}

// readLogin returns the zero value where nothing is saved.
func readLogin() (saved savedLogin, err error) {
	text, err := os.ReadFile(loginFile())
	if err == nil {
		err = json.Unmarshal(text, &saved)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return savedLogin{}, fmt.Errorf("cannot read %s: %w\ndelete it, and run `countersign login`", loginFile(), err)
	}
	return saved, nil
}

func (l savedLogin) save() error {
	path, err := loginPath()
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err == nil {
		err = writeAtomically(path, func(w io.Writer) error { return json.MarshalWrite(w, l) })
	}
	if err != nil {
		return fmt.Errorf("cannot save the sign-in: %w\nmake your configuration folder writable, and run `countersign login` again", err)
	}
	return nil
}

// serverURL picks the server: the one given, else the environment's, else the saved one, else the default.
func serverURL(given string, saved savedLogin) (string, error) {
	u, err := url.Parse(cmp.Or(given, os.Getenv(apiclient.EnvURL), saved.URL, "http://"+defaultListen))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return "", fmt.Errorf("the server's address is not a plain http or https URL: write --url or %s as in http://%s", apiclient.EnvURL, defaultListen)
	}
	return u.Scheme + "://" + strings.ToLower(u.Host) + strings.TrimRight(u.EscapedPath(), "/"), nil
}

// locate finds the server and the credential in a variable. Where the environment gives both, no file is read.
func locate(variable string) (address, credential string, saved savedLogin, err error) {
	if credential = strings.TrimSpace(os.Getenv(variable)); credential == "" || os.Getenv(apiclient.EnvURL) == "" {
		if saved, err = readLogin(); err != nil {
			return "", "", saved, err
		}
	}
	address, err = serverURL("", saved)
	return address, credential, saved, err
}

// asPerson connects with the token in the environment, or else the saved one.
func asPerson() (*apiclient.Client, error) {
	address, token, saved, err := locate(envToken)
	switch {
	case err != nil:
		return nil, err
	case token != "":
		return apiclient.New(address, token, "set "+envToken+" to a live token, or unset it and run `countersign login`"), nil
	case saved.Token == "":
		return nil, fmt.Errorf("you are not signed in: run `countersign login`, or set %s", envToken)
	case saved.URL != address:
		return nil, fmt.Errorf("you are signed in to %s, but %s is %s: unset it, or run `countersign login` to sign in there", saved.URL, apiclient.EnvURL, address)
	default:
		return apiclient.New(address, saved.Token, "run `countersign login`"), nil
	}
}

// asAgent connects with the agent's key.
func asAgent() (*apiclient.Client, error) {
	address, key, _, err := locate(envKey)
	if err != nil {
		return nil, err
	}
	if key == "" {
		return nil, fmt.Errorf("this command acts as an agent: set %s to the key that `countersign delegate AGENT TITLE` prints", envKey)
	}
	// The address that MCP clients are given is an easy one to paste.
	return apiclient.New(strings.TrimSuffix(address, "/mcp"), key, "set "+envKey+" to a key from `countersign delegate` or `countersign delegations rotate`"), nil
}
