package store

import "github.com/countersign-gate/countersign/internal/record/sqldb"

// conversions are in the files migrateNNN.go.
var conversions = sqldb.Conversions{
	5:  nameShadowFailures,
	8:  indexActions,
	9:  convertApproversAndVersions,
	10: fillAsked,
	11: hideWebhookURLs,
}
