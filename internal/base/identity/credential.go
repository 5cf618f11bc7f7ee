package identity

import (
	"crypto/rand"
	"crypto/sha256"
)

// Kind is the type of a credential. It is also the credential's prefix, so that a leaked one is easy to spot.
type Kind string

// The kinds of credential.
const (
	AgentKey Kind = "csk"
	APIToken Kind = "cst"
	Session  Kind = "css"
	Invite   Kind = "csi"
	// Confirmation lets the operator say who belongs in a workspace that was restored.
	Confirmation Kind = "csc"
)

// NewCredential makes a secret to show once, and the hash to store.
func NewCredential(kind Kind) (secret string, hash []byte) {
	secret = string(kind) + "_" + rand.Text()
	return secret, Hash(secret)
}

// Hash gives the stored form of a credential. It has 130 random bits, so a fast hash is enough.
func Hash(secret string) []byte {
	sum := sha256.Sum256([]byte(secret))
	return sum[:]
}
