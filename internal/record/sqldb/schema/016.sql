-- The kind is the first part of what is hashed, so it cannot be worked out for the entries that are there.
ALTER TABLE ledger ADD COLUMN kind TEXT NOT NULL DEFAULT 'unclassified';
ALTER TABLE ledger ADD COLUMN written_at BIGINT NOT NULL DEFAULT 0;

-- Someone whose password a restore has ended has joined, and has none.
ALTER TABLE people ADD COLUMN joined BOOLEAN NOT NULL DEFAULT FALSE;
UPDATE people SET joined = TRUE WHERE password <> '';
UPDATE people SET password = '' WHERE password = 'ended';
