// Package secret reads credentials, and scrubs them from whatever is about to be stored or shown.
package secret

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/countersign-gate/countersign/internal/base/plaintext"
	"github.com/countersign-gate/countersign/internal/config/workspace"
)

// maxFileBytes stops a wrong path from being read whole.
const maxFileBytes = 1 << 20

// Keeper remembers every secret that it has read, so that it can scrub them. It is safe for concurrent use.
type Keeper struct {
	getenv func(string) (string, bool)

	mu    sync.RWMutex
	known map[string]bool
	// last holds each secret as it was last read.
	last map[workspace.Value]string
	// needles is only appended to, so a copy of the slice stays valid without the lock.
	needles needles
}

// NewKeeper returns a Keeper that finds variables with getenv, such as [os.LookupEnv].
func NewKeeper(getenv func(string) (string, bool)) *Keeper {
	return &Keeper{getenv: getenv, known: map[string]bool{}, last: map[workspace.Value]string{}}
}

// Read returns the secret in the variable env or in the file, of which exactly one is given, and remembers it. A byte
// order mark and final line breaks are dropped.
func (k *Keeper) Read(env, file string) (string, error) {
	var value, source string
	switch {
	case (env == "") == (file == ""):
		return "", errors.New("a secret has exactly one source: write {env: NAME} or {file: PATH}")
	case env != "":
		source = "the environment variable " + env
		var set bool
		if value, set = k.getenv(env); !set {
			return "", fmt.Errorf("%s is not set: set it to the secret where the server starts", source)
		}
	default:
		source = "the file " + file
		var err error
		if value, err = readFile(file); err != nil {
			return "", err
		}
	}
	value = strings.TrimRight(string(plaintext.Bytes([]byte(value))), "\r\n")
	switch {
	case strings.TrimSpace(value) == "":
		return "", fmt.Errorf("%s is empty: put the secret in it", source)
	case strings.Contains(value, "\x00"):
		return "", fmt.Errorf("%s is binary, or UTF-16 with no byte order mark: save the secret as UTF-8 text", source)
	}
	k.note(workspace.Value{Env: env, File: file}, value)
	return value, nil
}

func (k *Keeper) note(source workspace.Value, value string) {
	k.mu.RLock()
	unchanged := k.last[source] == value
	k.mu.RUnlock()
	if unchanged {
		return
	}
	k.Remember(value)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.last[source] = value
}

func readFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("%w: put the secret in that file and let the server's user read it", err)
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return "", fmt.Errorf("%w: name a file that holds the secret", err)
	}
	if len(content) > maxFileBytes {
		return "", fmt.Errorf("the file %s is over %d MiB: name a file that holds only the secret", path, maxFileBytes>>20)
	}
	return string(content), nil
}

// Remember adds a value to those that are scrubbed, for a credential that was derived from a secret. Blank text is
// ignored.
func (k *Keeper) Remember(value string) {
	k.add(credentialsIn(value))
	k.RememberParts(value)
}

// RememberParts is [Keeper.Remember] for only the credentials within a value, such as the password of a URL.
func (k *Keeper) RememberParts(value string) { k.add(partsOf(strings.TrimSpace(value))) }

func (k *Keeper) add(credentials []string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, credential := range slices.DeleteFunc(credentials, isOrdinary) {
		for _, spelling := range spellings(credential) {
			switch {
			case k.known[spelling]:
			case len(credential) < minCutBytes:
				k.needles.short = append(k.needles.short, []byte(spelling))
			default:
				k.needles.long = append(k.needles.long, []byte(spelling))
			}
			k.known[spelling] = true
		}
	}
}

func (k *Keeper) remembered() needles {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.needles
}

// URL returns the address of a webhook or an engine. Its errors do not quote it.
func (k *Keeper) URL(address workspace.Value, insecure bool) (*url.URL, error) {
	if !address.IsSecret() {
		return workspace.ParseURL(address.Literal, "http", "https")
	}
	text, err := k.Read(address.Env, address.File)
	if err != nil {
		return nil, err
	}
	return CheckURL(address, text, insecure, "http", "https")
}

// CheckURL checks the text of a secret URL by the same rules as the URLs in the file.
func CheckURL(source workspace.Value, text string, insecure bool, schemes ...string) (*url.URL, error) {
	u, err := workspace.ParseURL(strings.TrimSpace(text), schemes...)
	if err == nil && !insecure && workspace.Unencrypted(u) {
		err = errors.New("it is plain http://, where others on the network can read it: use https://, or add insecure: true if you trust the network")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", workspace.PublicURL(source), err)
	}
	return u, nil
}
