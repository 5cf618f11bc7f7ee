package secret

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/countersign-gate/countersign/internal/config/workspace"
)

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
