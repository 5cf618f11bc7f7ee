-- When a password was chosen. A new workspace gets the operator's latest.
ALTER TABLE people ADD COLUMN password_at BIGINT NOT NULL DEFAULT 0;

-- People who can no longer delegate, and whose delegations after after_seq have yet to be recorded as paused.
CREATE TABLE former_delegators (
    id        TEXT PRIMARY KEY,
    workspace TEXT   NOT NULL,
    after_seq BIGINT NOT NULL
);
CREATE INDEX delegations_by_delegator ON delegations (delegator_id, seq) WHERE state IN ('running', 'paused');

INSERT INTO former_delegators (id, workspace, after_seq)
SELECT DISTINCT delegator_id, workspace, 0 FROM delegations
WHERE state IN ('running', 'paused') AND delegator_id NOT IN (SELECT id FROM people WHERE role <> 'auditor');

-- The id of the person who issued an invitation or a reset link. It is empty for the server's command line.
ALTER TABLE credentials ADD COLUMN issuer TEXT NOT NULL DEFAULT '';
CREATE INDEX credentials_invites ON credentials (workspace) WHERE kind = 'csi';

-- Only the trail knows who issued the invitations that exist. Its rows are canonical JSON, so these begin with the actor.
CREATE TEMPORARY TABLE issued AS
SELECT workspace, body FROM trail WHERE event = 'invite.issued' AND body LIKE '{"actor":"person:%';

-- Ids begin with the time, which tells the issuer from a later account with the same address.
UPDATE credentials SET issuer = COALESCE((
    SELECT people.id FROM people
    WHERE people.workspace = credentials.workspace AND people.id < credentials.id
      AND substr(issued.body, length('{"actor":"person:') + 1, length(people.email) + 1) = people.email || '"'
), 'removed')
FROM issued
WHERE credentials.kind = 'csi' AND issued.workspace = credentials.workspace
  AND issued.body LIKE '%"subject":"' || credentials.id || '"%';

DROP TABLE issued;

DELETE FROM credentials WHERE kind = 'csi' AND issuer <> '' AND NOT EXISTS (
    SELECT 1 FROM people AS inviter, people AS invitee
    WHERE inviter.id = credentials.issuer AND invitee.id = credentials.owner
      AND (inviter.role = 'owner' OR inviter.role = 'admin' AND invitee.role IN ('auditor', 'member'))
);
