package action_test

import (
	"testing"

	"github.com/countersign-gate/countersign/internal/base/action"
)

func TestIsLoopback(t *testing.T) {
	for host, want := range map[string]bool{
		"LocalHost": true, "127.0.0.2": true, "::1": true, "::ffff:127.0.0.1": true,
		"": false, "192.0.2.1": false, "localhost.example": false, "127.0.0.1.example": false,
	} {
		if action.IsLoopback(host) != want {
			t.Errorf("%q: want %v", host, want)
		}
	}
}
