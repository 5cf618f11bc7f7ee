-- No file has named any delegators yet, so members' delegations read as paused. This has that recorded.
INSERT INTO former_delegators (id, workspace, after_seq)
SELECT id, workspace, 0 FROM people WHERE role = 'member'
ON CONFLICT (id) DO UPDATE SET after_seq = 0;

-- An agent key has an issuer if someone other than its delegator rotated it.
CREATE INDEX credentials_issued_keys ON credentials (workspace) WHERE kind = 'csk' AND issuer <> '';
