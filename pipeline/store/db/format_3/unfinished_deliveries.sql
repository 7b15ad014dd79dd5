-- The loads of text files whose last line had no line end, and may have been caught while it was being written.
CREATE TABLE open_ends (load_id INTEGER NOT NULL, "row" BIGINT NOT NULL, bytes BIGINT NOT NULL);

-- How many rows retention removed of each day, and how many had an outcome or could have, to tell when a file brings more.
CREATE TABLE archived_rows (
    day DATE NOT NULL,
    "rows" BIGINT NOT NULL,
    with_outcome BIGINT NOT NULL,
    lacking_outcome BIGINT NOT NULL
);

-- The outcomes that each load brought for no stored case. The smaller of the two counts is taken as lost.
CREATE TABLE lost_outcomes (
    load_id INTEGER NOT NULL,
    due BIGINT NOT NULL, -- those not dated past the horizon of every archived day
    unexplained BIGINT NOT NULL, -- those beyond what the load must be repeating
    repeats BOOLEAN NOT NULL -- then they include those of earlier loads
);

-- The undecided rows with no date that retention removed. Each counts until a file delivers it again.
CREATE TABLE archived_undated (
    load_id INTEGER NOT NULL,
    salted_id VARCHAR,
    attributes VARCHAR[] NOT NULL,
    cases BIGINT NOT NULL
);

-- Which files of the registry gave the people that retention removed.
CREATE TABLE expired_corrections (
    series INTEGER NOT NULL,
    salted_id VARCHAR NOT NULL,
    salted_row VARCHAR, -- NULL where the files agree, and once they are read in another way
    is_corrected BOOLEAN NOT NULL
);

-- Where only rows with no date had expired, the earliest as-of was recorded as None, which refused every count.
UPDATE facts SET value = coalesce((SELECT to_json(max(day)) FROM archived_days), 'null')
    WHERE name = 'archived_as_of' AND value = '"None"';
