-- timeline grows each time that a workspace is restored. Until restoring is over, nothing else writes to it, and while
-- it is unconfirmed nobody gets a credential.
ALTER TABLE workspaces ADD COLUMN timeline BIGINT NOT NULL DEFAULT 0;
ALTER TABLE workspaces ADD COLUMN restoring BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE workspaces ADD COLUMN unconfirmed BOOLEAN NOT NULL DEFAULT FALSE;

-- A restore put this erased version back in force. It is erased again once another takes its place.
ALTER TABLE versions ADD COLUMN erase_due BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX versions_to_erase ON versions (workspace) WHERE erase_due;
