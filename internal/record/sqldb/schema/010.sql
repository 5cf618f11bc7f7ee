-- No file has named any delegators yet, so members' delegations read as paused. This has that recorded.
INSERT INTO former_delegators (id, workspace, after_seq)
SELECT id, workspace, 0 FROM people WHERE role = 'member'
ON CONFLICT (id) DO UPDATE SET after_seq = 0;

-- An agent key has an issuer if someone other than its delegator rotated it.
CREATE INDEX credentials_issued_keys ON credentials (workspace) WHERE kind = 'csk' AND issuer <> '';

-- Each person who is or was asked about a request. Someone who is invited again has a new id.
CREATE TABLE asked (
    person     TEXT NOT NULL,
    delegation TEXT NOT NULL,
    id         TEXT NOT NULL,
    workspace  TEXT NOT NULL,
    PRIMARY KEY (person, delegation, id)
);
CREATE INDEX delegations_of_a_person ON delegations (delegator_id, seq);

-- These repeat parts of body, to tell who may see the insight.
ALTER TABLE insights ADD COLUMN trace_id TEXT NOT NULL DEFAULT '';
ALTER TABLE insights ADD COLUMN delegation TEXT NOT NULL DEFAULT '';
