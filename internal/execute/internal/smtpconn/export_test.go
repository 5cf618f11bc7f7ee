package smtpconn

import "github.com/countersign-gate/countersign/internal/execute/internal/connector"

// TreatAsRemote holds a test's server on loopback to the rules for every other host.
func TreatAsRemote(c connector.Connector) { c.(*server).loopback = false }

// SetHostname stands in for the machine's name.
func SetHostname(c connector.Connector, name string) { c.(*server).hostname = name }
