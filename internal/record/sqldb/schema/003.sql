-- routed_version is the version of the workspace file under which the request's approvers were last worked out.
ALTER TABLE requests ADD COLUMN routed_version BIGINT NOT NULL DEFAULT 0;
CREATE INDEX requests_by_routed_version ON requests (workspace, routed_version) WHERE settled_at = 0;

-- The people whom an insight is for. seq is the insight's.
CREATE TABLE insight_people (
    workspace TEXT   NOT NULL,
    email     TEXT   NOT NULL,
    kind      TEXT   NOT NULL,
    seq       BIGINT NOT NULL,
    subject   TEXT   NOT NULL,
    PRIMARY KEY (workspace, email, kind, seq)
);
CREATE INDEX insight_people_by_subject ON insight_people (workspace, kind, subject);
