package server

import (
	"os"

	"github.com/countersign-gate/countersign/internal/execute/dispatch"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
)

// OwnFiles lists the files that a server keeps from the commands that it starts. loginFile may be "".
func OwnFiles(db, keyPath, loginFile string) []dispatch.OwnFile {
	var files []dispatch.OwnFile
	if !sqldb.IsPostgres(db) {
		files = append(files, dispatch.OwnFile{What: "the server's database", Path: db})
	}
	files = append(files, dispatch.OwnFile{What: "the server's signing key", Path: keyPath}, dispatch.OwnFile{What: "the signing key's folder", Path: keyPath + ".heads"})
	if loginFile != "" {
		files = append(files, dispatch.OwnFile{What: "the command line's saved sign-in", Path: loginFile})
	}
	return files
}

// rememberOwnSecrets has the signing key and the passwords that the server was given scrubbed from results.
func (s *Server) rememberOwnSecrets(keyPath string) {
	// A node that has no key has none to give away.
	if text, err := os.ReadFile(keyPath); err == nil {
		s.secrets.Remember(string(text))
	}
	if s.config.OwnerPassword != "" {
		s.secrets.Remember(s.config.OwnerPassword)
	}
	if sqldb.IsPostgres(s.config.DB) {
		s.secrets.RememberParts(s.config.DB)
		s.secrets.Remember(sqldb.PostgresPassword(s.config.DB))
	}
}
