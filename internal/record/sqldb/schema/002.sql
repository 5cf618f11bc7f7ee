-- What became of a form that a person sent from a page. sealed is encrypted under a key that only their browser has, and
-- is empty while the form is being carried out. mentions lists the ids in it, so that it is erased with an action.
CREATE TABLE forms (
    id         TEXT PRIMARY KEY,
    workspace  TEXT   NOT NULL,
    person     TEXT   NOT NULL,
    kind       TEXT   NOT NULL,
    sender     TEXT   NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    mentions   TEXT   NOT NULL,
    sealed     BYTEA  NOT NULL
);
CREATE INDEX forms_by_person ON forms (workspace, person, created_at);
CREATE INDEX forms_expiring ON forms (expires_at);

-- The last trail row that changed each delegation, person, campaign and so on.
CREATE TABLE last_changes (
    workspace TEXT   NOT NULL,
    subject   TEXT   NOT NULL,
    seq       BIGINT NOT NULL,
    actor     TEXT   NOT NULL,
    PRIMARY KEY (workspace, subject)
);
