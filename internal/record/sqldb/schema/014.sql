-- An ending is a delegation that has ended with requests open, or an agent that has been removed. It stands until those
-- requests have been withdrawn, or that agent's delegations revoked.
CREATE TABLE endings (
    id        TEXT PRIMARY KEY,
    workspace TEXT   NOT NULL,
    actor     TEXT   NOT NULL,
    ended_at  BIGINT NOT NULL
);
CREATE INDEX endings_by_workspace ON endings (workspace, id);
CREATE INDEX delegations_live ON delegations (agent_id, seq) WHERE state IN ('running', 'paused');

-- A key that has been ended, and whose end has yet to be recorded, has a negative expires_at.
CREATE INDEX credentials_ended ON credentials (workspace) WHERE expires_at < 0;
