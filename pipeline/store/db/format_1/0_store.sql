-- The tables `decisions` and `outcomes` are not here: their columns follow the settings (see row_tables.py).
-- No table has a primary key, which would make loading several times slower.

CREATE TABLE formats (version INTEGER NOT NULL);

-- Single values about the store as a whole, as JSON.
CREATE TABLE facts (name VARCHAR NOT NULL, value VARCHAR NOT NULL);

CREATE TABLE loads (
    id INTEGER NOT NULL,
    series INTEGER NOT NULL, -- shared by the successive versions of one file: the id of the first
    kind VARCHAR NOT NULL,
    file VARCHAR NOT NULL,
    held_by VARCHAR NOT NULL, -- `file`, or what it was renamed to
    sha256 VARCHAR,
    status VARCHAR NOT NULL,
    loaded_on DATE NOT NULL DEFAULT current_date,
    received BIGINT NOT NULL DEFAULT 0,
    accepted BIGINT NOT NULL DEFAULT 0,
    duplicate BIGINT NOT NULL DEFAULT 0,
    quarantined BIGINT NOT NULL DEFAULT 0,
    corrections BIGINT NOT NULL DEFAULT 0,
    replaced BIGINT NOT NULL DEFAULT 0,
    first_day DATE,
    last_day DATE
);

-- The latest version of each file.
CREATE VIEW heads AS
    FROM loads WHERE status <> 'refused' QUALIFY id = max(id) OVER (PARTITION BY series);

-- Spares hashing a file again while its size, times and inode stay the same.
CREATE TABLE file_hashes (file VARCHAR NOT NULL, signature VARCHAR NOT NULL, sha256 VARCHAR NOT NULL);

-- Versions of a row that are not the current one.
CREATE TABLE history (
    kind VARCHAR NOT NULL,
    id VARCHAR NOT NULL,
    load_id INTEGER NOT NULL,
    "row" BIGINT NOT NULL,
    version VARCHAR NOT NULL, -- its values, as JSON
    outranked_by INTEGER NOT NULL -- a later load corrected it, an earlier one had already, or (its own) none differs
);

CREATE TABLE quarantine (
    kind VARCHAR NOT NULL,
    load_id INTEGER NOT NULL,
    "row" BIGINT,
    id VARCHAR,
    decided_on DATE,
    n BIGINT, -- log.count, if it could be read
    reason VARCHAR NOT NULL,
    "column" VARCHAR,
    value VARCHAR,
    attributes VARCHAR[] -- NULL where the row must say nothing about the person
);

CREATE TABLE erasures (salted_sha256 VARCHAR NOT NULL);

CREATE TABLE removals (kind VARCHAR NOT NULL, cause VARCHAR NOT NULL, "rows" BIGINT NOT NULL);

-- The archived counts: those of the rows that retention removed, as cells of core/count/cells.py.
CREATE TABLE frozen (
    piece DATE NOT NULL, -- the core's `bucket`
    attributes VARCHAR[] NOT NULL,
    segment VARCHAR,
    model_version VARCHAR,
    level BIGINT, -- the core's `scaled_score`
    selected BOOLEAN NOT NULL,
    positive BOOLEAN,
    pending BOOLEAN NOT NULL,
    immature BOOLEAN NOT NULL,
    late BOOLEAN NOT NULL,
    explored BOOLEAN NOT NULL,
    reported BOOLEAN NOT NULL,
    n BIGINT NOT NULL,
    score_sum HUGEINT,
    score_squares HUGEINT,
    first_day DATE NOT NULL,
    last_day DATE NOT NULL
);

-- The days that have archived cases. A row of such a day may already be among them, so it is not loaded.
CREATE TABLE frozen_days (day DATE NOT NULL);

CREATE TABLE reference_groups (
    attribute VARCHAR NOT NULL,
    configured BOOLEAN NOT NULL, -- named by the settings and seen in the log, rather than chosen for its size
    parts VARCHAR[] NOT NULL -- folded, one for each crossed attribute
);
