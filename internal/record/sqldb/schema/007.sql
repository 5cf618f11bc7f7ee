-- Actions and ledger rows from before this version name no connector identity. They count under the one that their
-- connector had at the upgrade. complete says that all its secrets could be read.
CREATE TABLE upgraded_connectors (
    workspace TEXT    NOT NULL,
    name      TEXT    NOT NULL,
    identity  TEXT    NOT NULL,
    complete  BOOLEAN NOT NULL,
    PRIMARY KEY (workspace, name)
);

-- Only a server can read the secrets, so it fills that table when it starts, from these versions of the files.
CREATE TABLE pending_upgrades (
    workspace TEXT PRIMARY KEY,
    version   BIGINT NOT NULL
);
INSERT INTO pending_upgrades (workspace, version) SELECT id, version FROM workspaces WHERE version > 0;
