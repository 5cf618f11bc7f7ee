package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/countersign-gate/countersign/internal/app/apiclient"
	"github.com/countersign-gate/countersign/internal/app/mcpbridge"
	"github.com/countersign-gate/countersign/internal/base/safetext"
	"github.com/countersign-gate/countersign/internal/propose/gate"
	"github.com/countersign-gate/countersign/internal/propose/mcpserver"
)

func (a *app) mcp() *cobra.Command {
	var wait string
	cmd := remote(asAgent, "mcp", "Be an MCP server on stdio, for a client that starts one", func(ctx context.Context, c *apiclient.Client, _ []string) error {
		if _, err := gate.ParseWait(wait); wait != "" && err != nil {
			return fmt.Errorf("--%w", err)
		}
		bridge := &mcpbridge.Bridge{Client: c, Wait: wait, Write: a.stdout.write, Report: func(err error) { a.stderr.linef("countersign: %s", err.Error()) }}
		return bridge.Run(ctx, a.stdin)
	})
	cmd.Flags().StringVar(&wait, "wait", "", "say that a call is unfinished after this `DURATION`, for a client that gives up within "+mcpserver.DefaultWait.String())
	return cmd
}

// mcpClients prints what to give the common clients.
func (p *printer) mcpClients(address, key string) {
	p.linef("\nOr connect an MCP client. Claude Code:\n\n  %s",
		safetext.Shell("claude", "mcp", "add", "--transport", "http", "countersign", address+"/mcp", "--header", "Authorization: Bearer "+key))
	p.linef(`
Cursor, in ~/.cursor/mcp.json:

  {"mcpServers": {"countersign": {"url": "%s/mcp", "headers": {"Authorization": "Bearer %s"}}}}

A client that starts a command:

  {"mcpServers": {"countersign": {"command": "countersign", "args": ["mcp"], "env": {"%s": "%s", "%s": "%s"}}}}`,
		address, key, apiclient.EnvURL, address, envKey, key)
}
