package action

import (
	"net/netip"
	"strings"
)

// IsLoopback reports whether a host name or address is this machine's own.
func IsLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}
