package store

import (
	"context"
	"database/sql"
	"regexp"

	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
)

// webhookInMessage is how earlier insights named a webhook.
var webhookInMessage = regexp.MustCompile(`(The webhook at )(\S+)`)

// hideWebhookURLs takes the paths and queries of webhooks out of the outbox and the insights.
func hideWebhookURLs(ctx context.Context, tx *sql.Tx) error {
	urls, err := queryAll(ctx, tx, scanValue[string], `SELECT DISTINCT channel FROM notices WHERE channel LIKE '%://%'`)
	for i := 0; i < len(urls) && err == nil; i++ {
		hook := workspace.Webhook{URL: workspace.Value{Literal: urls[i]}}
		_, err = tx.ExecContext(ctx, `UPDATE notices SET channel = $1 WHERE channel = $2`, hook.Channel(), urls[i])
	}
	for _, table := range []string{"insights", "notices"} {
		if err == nil {
			err = hideWebhooksIn(ctx, tx, table)
		}
	}
	if err == nil {
		_, err = tx.ExecContext(ctx, `UPDATE insights SET subject = id WHERE kind = $1 AND subject LIKE 'The webhook at %'`, string(NoticeFailed))
	}
	return err
}

func hideWebhooksIn(ctx context.Context, tx *sql.Tx, table string) error {
	rows, err := queryAll(ctx, tx, func(row sqldb.Row, r *[2]string) error {
		return row.Scan(&r[0], &r[1])
	}, `SELECT id, body FROM `+table+` WHERE body LIKE '%"message":"The webhook at %'`)
	for i := 0; i < len(rows) && err == nil; i++ {
		body := webhookInMessage.ReplaceAllStringFunc(rows[i][1], func(match string) string {
			parts := webhookInMessage.FindStringSubmatch(match)
			return parts[1] + workspace.PublicURL(workspace.Value{Literal: parts[2]})
		})
		_, err = tx.ExecContext(ctx, `UPDATE `+table+` SET body = $1 WHERE id = $2`, body, rows[i][0])
	}
	return err
}
