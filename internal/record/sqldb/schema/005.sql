-- Each pull of the kill switch is a row of campaigns, named kill_switch:ID. No campaign's name has a colon.
UPDATE campaigns SET name = 'kill_switch:' || CAST(seq AS TEXT) WHERE name = 'kill_switch';

-- One row for each rule or campaign in force that has failed to evaluate. It holds no error text, which may quote a payload.
CREATE TABLE rule_errors (
    workspace   TEXT   NOT NULL,
    rule        TEXT   NOT NULL,
    -- The rule's, to tell when it has changed. A campaign cannot change, and has ends_at instead.
    fingerprint TEXT   NOT NULL,
    ends_at     BIGINT NOT NULL,
    first_seq   BIGINT NOT NULL,
    first_at    BIGINT NOT NULL,
    total       BIGINT NOT NULL,
    last_at     BIGINT NOT NULL,
    examples    TEXT   NOT NULL,
    -- After a dismissal, no insight is raised until then.
    quiet_until BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (workspace, rule)
);

ALTER TABLE shadows ADD COLUMN failed BOOLEAN NOT NULL DEFAULT FALSE;
