-- One row per run that published. The columns are those of the view `runs`.
CREATE TABLE runs (
    id BIGINT NOT NULL,
    started_at TIMESTAMP NOT NULL,
    as_of DATE NOT NULL,
    version VARCHAR NOT NULL,
    settings_sha256 VARCHAR NOT NULL,
    figures_sha256 VARCHAR NOT NULL,
    load_seconds DOUBLE NOT NULL,
    count_seconds DOUBLE NOT NULL,
    measure_seconds DOUBLE NOT NULL,
    monitor_seconds DOUBLE NOT NULL
);
