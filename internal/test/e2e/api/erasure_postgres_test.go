package api_test

import (
	"crypto/rand"
	"encoding/hex"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/countersign-gate/countersign/internal/manage/audit"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// filesWith names the schema's tables, indexes and TOAST tables whose files hold the text.
func filesWith(w *World, text string) string {
	w.SQL(`CHECKPOINT`)
	return strings.Join(w.Values(`WITH own AS (SELECT * FROM pg_class WHERE relnamespace = current_schema()::regnamespace),
		files AS (SELECT relname::text AS name, oid FROM own UNION ALL SELECT relname || ' toast', reltoastrelid FROM own WHERE reltoastrelid <> 0)
		SELECT name FROM files WHERE position('\x`+hex.EncodeToString([]byte(text))+`'::bytea IN pg_read_binary_file(pg_relation_filepath(oid))) > 0
		ORDER BY name`), ", ")
}

// It is not parallel, since a vacuum waits for every other test's transactions.
func TestVacuumTakesErasedBytesOutOfPostgresFiles(t *testing.T) {
	w := NewOn(t, Postgres(t)).Start(File)
	if w.Values(`SELECT current_setting('is_superuser')`)[0] != "on" {
		t.Skip("needs a superuser, to read the tables' files")
	}
	agent := w.Owner.Delegate("trusted")
	var long strings.Builder
	for range 1000 {
		// It must not compress, or it could not be searched for.
		long.WriteString(rand.Text() + rand.Text() + rand.Text())
	}
	private := long.String()[:40]
	w.Shop.Next("/notes", Respond(200, `{"id":"`+private+`"}`))
	id := agent.Propose("notes.create", `{"text":"`+long.String()+`"}`).TraceID
	agent.Propose("notes.create", note)
	w.SQL(`ANALYZE payloads`)
	Equal(t, "samples", w.Values(`SELECT COUNT(*) FROM pg_stats WHERE schemaname = current_schema() AND attname IN ('body', 'masked') AND tablename = 'payloads'`)[0], "0")

	// A transaction from before the erasure could still read the rows.
	reader, err := pgx.Connect(t.Context(), w.DB)
	Must(t, err)
	defer func() { _ = reader.Close(t.Context()) }()
	_, err = reader.Exec(t.Context(), `BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1`)
	Must(t, err)
	vacuum := "/v1/trail/actions/" + id + "/erase?vacuum=true"
	w.Owner.Invite("oz@acme.example", "owner").Post(vacuum, "").Want(403, "nothing was erased")
	Contains(t, erase(w.Owner, id).Want(204).Header.Get(audit.RemainsHeader), "its bytes are still in the files", "--vacuum", "write-ahead log")
	w.Owner.Post(vacuum, "").Want(503, "still in the table's files", "is older than the erasure")
	Equal(t, "files", filesWith(w, private), "payloads, payloads toast")

	Must(t, reader.Close(t.Context()))
	var reply Reply
	Eventually(t, "no other package's test has an older transaction", func() bool {
		reply = w.Owner.Post(vacuum, "")
		return reply.Status != 503
	})
	Contains(t, reply.Want(204).Header.Get(audit.RemainsHeader), "has been rewritten", "write-ahead log")
	Equal(t, "files", filesWith(w, private), "")
	Equal(t, "the other action", filesWith(w, "called back"), "payloads")
	agent.Propose("notes.create", note)
}
