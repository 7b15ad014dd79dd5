-- What was doubtful about each load. It holds no id and no rare value, so erasure and retention leave it alone.
CREATE TABLE data_warnings (
    load_id INTEGER NOT NULL,
    kind VARCHAR NOT NULL,
    message VARCHAR NOT NULL,
    "rows" BIGINT,
    setting VARCHAR,
    attribute VARCHAR
);

-- The counts of the undecided rows that retention removed.
CREATE TABLE archived_undecided (attributes VARCHAR[] NOT NULL, "rows" BIGINT NOT NULL, cases BIGINT NOT NULL);
