package signer

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/note"
)

// key signs the heads of every workspace. It lives outside the database, so that the database's owner cannot sign.
type key struct{ private ed25519.PrivateKey }

func readKey(path string) (*key, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if block, _ := pem.Decode(text); block != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if private, ok := parsed.(ed25519.PrivateKey); ok {
			return &key{private}, nil
		}
	}
	return nil, fmt.Errorf("%s is not an Ed25519 key in PEM: give --trail-key the file that the server made", path)
}

// ensureKey reads the key, and makes it first if there is none. Of nodes that race, all end with the same one.
func ensureKey(path string) (*key, error) {
	if k, err := readKey(path); !errors.Is(err, fs.ErrNotExist) {
		return k, err
	}
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		return nil, err
	}
	if err := writeDurably(path, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), os.Link); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("cannot make the trail's key: %w: give --trail-key a path that can be written", err)
	}
	return readKey(path)
}

// writeDurably writes a private file beside path, syncs it, and has place give it its name.
func writeDurably(path string, content []byte, place func(from, to string) error) error {
	folder := filepath.Dir(path)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(folder, ".new-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	_, err = file.Write(content)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := place(file.Name(), path); err != nil {
		return err
	}
	syncFolder(folder)
	return nil
}

// syncFolder makes a folder's new names last, on the systems that can.
func syncFolder(path string) {
	if folder, err := os.Open(path); err == nil {
		_, _ = folder.Sync(), folder.Close()
	}
}

func (k *key) public() ed25519.PublicKey { return k.private.Public().(ed25519.PublicKey) }

// firstEra names the key. The first release signed under it until a restore.
func (k *key) firstEra() string {
	sum := sha256.Sum256(k.public())
	return hex.EncodeToString(sum[:6])
}

// era carries a proof that only the key's holder could have begun it. Otherwise whoever can write to the database
// could rewrite the trail, name a new era, and have the server sign it.
func (k *key) era(nonce string) string {
	mac := hmac.New(sha256.New, k.private.Seed())
	mac.Write([]byte("era " + nonce))
	return k.firstEra() + "." + nonce + "." + hex.EncodeToString(mac.Sum(nil)[:12])
}

// newEra sorts after the key's earlier eras.
func (k *key) newEra() string { return k.era(fmt.Sprintf("%016x", time.Now().UnixNano())) }

func (k *key) began(era string) bool {
	parts := strings.Split(era, ".")
	return era == k.firstEra() || len(parts) == 3 && hmac.Equal([]byte(era), []byte(k.era(parts[1])))
}

// originKey is the key under one origin's name.
type originKey struct {
	note.Verifier
	verifierKey string
	private     ed25519.PrivateKey
}

func (k *key) as(origin string) (s originKey, err error) {
	if s.verifierKey, err = note.NewEd25519VerifierKey(origin, k.public()); err == nil {
		s.Verifier, err = note.NewVerifier(s.verifierKey)
	}
	s.private = k.private
	return s, err
}

func (s originKey) Sign(message []byte) ([]byte, error) { return ed25519.Sign(s.private, message), nil }
