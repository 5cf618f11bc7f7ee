-- A channel finds its notices without passing another's backlog.
CREATE INDEX notices_by_channel ON notices (workspace, channel, due_at, seq);
DROP INDEX notices_due;
