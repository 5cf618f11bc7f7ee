package connector

import (
	"fmt"
	"maps"
	"net/http"
	"slices"

	"golang.org/x/net/http/httpguts"
)

// FixedHeader returns what a connector sends with every request. Loading the file has checked the names, but a value may
// have come from a secret since, so the error does not quote it.
func FixedHeader(configured map[string]string) (http.Header, error) {
	header := http.Header{"User-Agent": {"countersign"}}
	for _, name := range slices.Sorted(maps.Keys(configured)) {
		if !httpguts.ValidHeaderFieldValue(configured[name]) {
			return nil, fmt.Errorf("header %s holds a line break or another control character: put its value on one line", name)
		}
		header.Set(name, configured[name])
	}
	return header, nil
}
