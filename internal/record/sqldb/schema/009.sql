-- recheck_from is the seq from which open requests have yet to be held against a change of people, or 0.
ALTER TABLE workspaces ADD COLUMN recheck_from BIGINT NOT NULL DEFAULT 0;
UPDATE workspaces SET recheck_from = 1;

-- applied_outline is the outline of the file that the server's command line last gave, and applied_place says where it was.
ALTER TABLE workspaces ADD COLUMN applied_place TEXT NOT NULL DEFAULT '';
ALTER TABLE workspaces ADD COLUMN applied_outline TEXT NOT NULL DEFAULT '';

-- What each version of the file changed. entry, part and was are keyed hashes: of the first two names in the part's
-- path, of the whole path, and of the path with the value that was replaced.
CREATE TABLE file_changes (
    workspace TEXT   NOT NULL,
    version   BIGINT NOT NULL,
    entry     BYTEA  NOT NULL,
    part      BYTEA  NOT NULL,
    was       BYTEA  NOT NULL,
    PRIMARY KEY (workspace, entry, version, part)
);
