-- A delegation's session with an MCP connector. The row outlives the session, to count those that were lost.
CREATE TABLE mcp_sessions (
    workspace     TEXT    NOT NULL,
    connector     TEXT    NOT NULL,
    delegation    TEXT    NOT NULL,
    -- These three are empty while there is no session. fingerprint is that of the connector's settings.
    id            TEXT    NOT NULL,
    node          TEXT    NOT NULL,
    fingerprint   TEXT    NOT NULL,
    used_at       BIGINT  NOT NULL,
    -- The agent's last call that the server may remember, and the trail's last row when it ended.
    last_call     TEXT    NOT NULL,
    last_call_seq BIGINT  NOT NULL,
    losses        BIGINT  NOT NULL,
    lost_seq      BIGINT  NOT NULL,
    lost_because  TEXT    NOT NULL,
    agent_unaware BOOLEAN NOT NULL,
    PRIMARY KEY (workspace, connector, delegation)
);
CREATE INDEX mcp_sessions_live ON mcp_sessions (node, workspace, connector) WHERE node <> '';

-- A node that has sessions counts beat up for as long as it runs.
CREATE TABLE nodes (
    id   TEXT PRIMARY KEY,
    beat BIGINT NOT NULL
);

-- The delegation that a lookup was made for. Its own delegation stays empty, so that no agent can read it.
ALTER TABLE actions ADD COLUMN lookup_for TEXT NOT NULL DEFAULT '';
