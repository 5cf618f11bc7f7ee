package mcpserver

import (
	"net/http"
	"slices"
	"time"

	"github.com/countersign-gate/countersign/internal/propose/gate"
)

// WaitHeader shortens the wait of a request, as ?wait= in its address does.
const WaitHeader = "Countersign-Wait"

// waitOf returns the shortest of the door's wait and those that a request asks for.
func (d *door) waitOf(r *http.Request) (time.Duration, error) {
	shortest := d.Wait
	for _, text := range slices.Concat(r.URL.Query()["wait"], r.Header.Values(WaitHeader)) {
		wait, err := gate.ParseWait(text)
		if err != nil {
			return 0, err
		}
		shortest = min(shortest, wait)
	}
	return shortest, nil
}
