-- The records that queued and executing actions change. record is a keyed hash.
CREATE TABLE changing (
    id        TEXT   NOT NULL,
    record    BYTEA  NOT NULL,
    workspace TEXT   NOT NULL,
    seq       BIGINT NOT NULL,
    PRIMARY KEY (id, record)
);
CREATE INDEX changing_in_order ON changing (record, seq);

-- What each action is about, for finding others like it. trait is a keyed hash.
CREATE TABLE traits (
    trait     BYTEA  NOT NULL,
    seq       BIGINT NOT NULL,
    workspace TEXT   NOT NULL,
    id        TEXT   NOT NULL,
    PRIMARY KEY (trait, seq)
);
