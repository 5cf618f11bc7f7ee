-- A channel finds its notices without passing another's backlog.
CREATE INDEX notices_by_channel ON notices (workspace, channel, due_at, seq);
DROP INDEX notices_due;

-- An agent's queued actions are found without passing another's backlog.
DROP INDEX actions_queued;
CREATE INDEX actions_queued ON actions (workspace, connector, agent, due_at, seq) WHERE state = 'queued';
