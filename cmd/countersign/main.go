// Countersign stands between AI agents and the systems that they act on.
package main

import (
	"os"

	"github.com/countersign-gate/countersign/internal/app/cli"
)

func main() { os.Exit(cli.Main()) }
