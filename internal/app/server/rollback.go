package server

import "context"

// restoreRolledBack treats as restored any workspace that has gone back in time.
func (s *Server) restoreRolledBack(ctx context.Context) error {
	all, err := s.signer.RestoreRolledBack(ctx)
	for _, restored := range all {
		s.config.Log.Error("the database has gone back in time, and is treated as restored: confirm its people by the link from "+
			"`countersign restore --link`, and once you know why it went back, run `countersign trail rekey`",
			"workspace", restored.Workspace, "unknown_actions", restored.Unknown, "erased_again", restored.Erased)
	}
	return err
}
