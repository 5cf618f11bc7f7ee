-- One schema serves SQLite and PostgreSQL. Times are microseconds since 1970, with 0 for none. A column named seq is
-- the place of the trail row that made the thing, which also orders lists.

CREATE TABLE settings (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

-- Locking a workspace's row is what serialises every change to it. revision counts the commits that changed anything.
CREATE TABLE workspaces (
    id             TEXT PRIMARY KEY,
    hash_key       BYTEA  NOT NULL,
    head_seq       BIGINT NOT NULL,
    head_hash      TEXT   NOT NULL,
    revision       BIGINT NOT NULL DEFAULT 0,
    version        BIGINT NOT NULL,
    file_digest    TEXT   NOT NULL,
    applied_digest TEXT   NOT NULL
);

CREATE TABLE versions (
    workspace TEXT   NOT NULL,
    version   BIGINT NOT NULL,
    at        BIGINT NOT NULL,
    author    TEXT   NOT NULL,
    source    BYTEA  NOT NULL,
    PRIMARY KEY (workspace, version)
);

CREATE TABLE people (
    id        TEXT PRIMARY KEY,
    workspace TEXT    NOT NULL,
    email     TEXT    NOT NULL,
    role      TEXT    NOT NULL,
    operator  BOOLEAN NOT NULL,
    password  TEXT    NOT NULL,
    UNIQUE (email, workspace)
);

CREATE TABLE credentials (
    hash        BYTEA PRIMARY KEY,
    id          TEXT   NOT NULL,
    workspace   TEXT   NOT NULL,
    kind        TEXT   NOT NULL,
    owner       TEXT   NOT NULL,
    name        TEXT   NOT NULL,
    permissions TEXT   NOT NULL,
    created_at  BIGINT NOT NULL,
    expires_at  BIGINT NOT NULL
);
CREATE INDEX credentials_by_owner ON credentials (workspace, owner);

-- An agent that is removed and added again gets a new id, and so starts from nothing.
CREATE TABLE agents (
    workspace   TEXT    NOT NULL,
    name        TEXT    NOT NULL,
    id          TEXT    NOT NULL,
    first_run   BOOLEAN NOT NULL,
    had_verdict BOOLEAN NOT NULL,
    PRIMARY KEY (workspace, name)
);

CREATE TABLE delegations (
    id              TEXT PRIMARY KEY,
    workspace       TEXT   NOT NULL,
    seq             BIGINT NOT NULL,
    agent           TEXT   NOT NULL,
    agent_id        TEXT   NOT NULL,
    title           TEXT   NOT NULL,
    delegator_id    TEXT   NOT NULL,
    delegator_email TEXT   NOT NULL,
    state           TEXT   NOT NULL,
    toggles         TEXT   NOT NULL,
    open_requests   BIGINT NOT NULL,
    rejected_at     BIGINT NOT NULL,
    created_at      BIGINT NOT NULL
);
CREATE INDEX delegations_in_order ON delegations (workspace, seq);

CREATE TABLE campaigns (
    workspace  TEXT   NOT NULL,
    name       TEXT   NOT NULL,
    seq        BIGINT NOT NULL,
    rule       TEXT   NOT NULL,
    started_by TEXT   NOT NULL,
    started_at BIGINT NOT NULL,
    PRIMARY KEY (workspace, name)
);

-- Also the executor's queue: due_at is when a queued action may be tried, or when an executing one's lease ends.
CREATE TABLE actions (
    id               TEXT PRIMARY KEY,
    workspace        TEXT    NOT NULL,
    seq              BIGINT  NOT NULL,
    delegation       TEXT    NOT NULL,
    agent            TEXT    NOT NULL,
    agent_id         TEXT    NOT NULL,
    name             TEXT    NOT NULL,
    proposed_at      BIGINT  NOT NULL,
    intent_hash      BYTEA   NOT NULL,
    key_hash         BYTEA,
    connector        TEXT    NOT NULL,
    state            TEXT    NOT NULL,
    digest           TEXT    NOT NULL,
    content_seq      BIGINT  NOT NULL,
    outcome_seq      BIGINT  NOT NULL,
    approved         BOOLEAN NOT NULL,
    reservation      TEXT    NOT NULL,
    attempts         BIGINT  NOT NULL,
    tries_left       BIGINT  NOT NULL,
    uncertain        BOOLEAN NOT NULL,
    accept_duplicate BOOLEAN NOT NULL,
    first_try_at     BIGINT  NOT NULL,
    due_at           BIGINT  NOT NULL,
    dead_letter      BOOLEAN NOT NULL,
    -- Empty until its payloads are erased; then its verdict, without the words.
    remains          TEXT    NOT NULL DEFAULT ''
);
CREATE INDEX actions_unerased ON actions (workspace, proposed_at) WHERE remains = '';
CREATE UNIQUE INDEX actions_by_key ON actions (key_hash) WHERE key_hash IS NOT NULL;
CREATE INDEX actions_by_delegation ON actions (delegation, seq);
CREATE INDEX actions_queued ON actions (workspace, connector, due_at, seq) WHERE state = 'queued';
CREATE INDEX actions_executing ON actions (due_at) WHERE state = 'executing';
CREATE INDEX actions_dead ON actions (workspace, seq) WHERE dead_letter;

-- due_at is the request's next deadline of any kind.
CREATE TABLE requests (
    id         TEXT PRIMARY KEY,
    workspace  TEXT   NOT NULL,
    seq        BIGINT NOT NULL,
    delegation TEXT   NOT NULL,
    opened_at  BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    due_at     BIGINT NOT NULL,
    settled_at BIGINT NOT NULL,
    routing    TEXT   NOT NULL,
    answers    TEXT   NOT NULL
);
CREATE INDEX requests_open ON requests (workspace, seq) WHERE settled_at = 0;
CREATE INDEX requests_open_by_delegation ON requests (delegation, seq) WHERE settled_at = 0;
CREATE INDEX requests_due ON requests (due_at) WHERE settled_at = 0;

CREATE TABLE tasks (
    id         TEXT PRIMARY KEY,
    workspace  TEXT   NOT NULL,
    seq        BIGINT NOT NULL,
    delegation TEXT   NOT NULL
);
CREATE INDEX tasks_in_order ON tasks (workspace, seq);
CREATE INDEX tasks_by_delegation ON tasks (delegation, seq);

CREATE TABLE insights (
    id        TEXT PRIMARY KEY,
    workspace TEXT   NOT NULL,
    seq       BIGINT NOT NULL,
    kind      TEXT   NOT NULL,
    subject   TEXT   NOT NULL,
    body      TEXT   NOT NULL,
    UNIQUE (workspace, kind, subject)
);
CREATE INDEX insights_in_order ON insights (workspace, seq);

-- The outbox of webhooks and of notices to people.
CREATE TABLE notices (
    id        TEXT PRIMARY KEY,
    workspace TEXT   NOT NULL,
    seq       BIGINT NOT NULL,
    channel   TEXT   NOT NULL,
    attempts  BIGINT NOT NULL,
    due_at    BIGINT NOT NULL,
    body      TEXT   NOT NULL
);
CREATE INDEX notices_due ON notices (due_at, seq);

-- Each objection that shadow mode only noted. changed says that enforcing it would have changed the verdict.
CREATE TABLE shadows (
    workspace TEXT    NOT NULL,
    rule      TEXT    NOT NULL,
    effect    TEXT    NOT NULL,
    changed   BOOLEAN NOT NULL,
    seq       BIGINT  NOT NULL,
    at        BIGINT  NOT NULL,
    id        TEXT    NOT NULL,
    PRIMARY KEY (workspace, rule, effect, changed, seq)
);

CREATE TABLE tallies (
    workspace TEXT   NOT NULL,
    day       TEXT   NOT NULL,
    name      TEXT   NOT NULL,
    total     BIGINT NOT NULL,
    PRIMARY KEY (workspace, day, name)
);

-- What the floor and the limits remember: who was written to, who made a record, what was rejected, which 80% marks
-- were passed, which usage was reported. The hashes are keyed by workspace, so they outlive an erasure.
CREATE TABLE ledger (
    hash      BYTEA PRIMARY KEY,
    workspace TEXT NOT NULL,
    value     TEXT NOT NULL
);

-- Spend by day of the workspace's calendar, so that any period is a sum and nothing is ever reset.
CREATE TABLE spend (
    workspace TEXT   NOT NULL,
    account   TEXT   NOT NULL,
    currency  TEXT   NOT NULL,
    day       TEXT   NOT NULL,
    amount    BIGINT NOT NULL,
    PRIMARY KEY (workspace, account, currency, day)
);

-- body is the hashed bytes. The other columns repeat parts of it, for searching.
CREATE TABLE trail (
    workspace  TEXT   NOT NULL,
    seq        BIGINT NOT NULL,
    at         BIGINT NOT NULL,
    event      TEXT   NOT NULL,
    trace_id   TEXT   NOT NULL,
    agent      TEXT   NOT NULL,
    decision   TEXT   NOT NULL,
    hash       BYTEA  NOT NULL,
    body       TEXT   NOT NULL,
    PRIMARY KEY (workspace, seq)
);
CREATE INDEX trail_by_action ON trail (trace_id);

-- What stands beside a trail row, which holds only its salted digest. masked is empty unless it has sensitive values.
-- On SQLite an erased one stays as zeros, under a negative seq.
CREATE TABLE payloads (
    workspace TEXT   NOT NULL,
    seq       BIGINT NOT NULL,
    body      TEXT   NOT NULL,
    masked    TEXT   NOT NULL DEFAULT '',
    PRIMARY KEY (workspace, seq)
);

-- A copy of the latest signed head, so that any node can hand it out.
CREATE TABLE heads (
    workspace      TEXT PRIMARY KEY,
    origin         TEXT   NOT NULL,
    size           BIGINT NOT NULL,
    note           TEXT   NOT NULL,
    verifier       TEXT   NOT NULL,
    announced_size BIGINT NOT NULL,
    announced_at   BIGINT NOT NULL
);
