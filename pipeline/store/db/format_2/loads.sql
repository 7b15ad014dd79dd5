-- What a load needs in order to be held back, accepted or undone.

ALTER TABLE loads ADD COLUMN filtered BIGINT DEFAULT 0;
ALTER TABLE loads ADD COLUMN held_back BOOLEAN DEFAULT false;
ALTER TABLE loads ADD COLUMN confirmed BOOLEAN DEFAULT false; -- by `run --accept`
ALTER TABLE loads ADD COLUMN traced BOOLEAN DEFAULT false; -- the tables below know it, unlike a load of format 1
ALTER TABLE loads ADD COLUMN archived BOOLEAN DEFAULT false; -- retention has removed some of its rows

UPDATE loads SET archived = true WHERE status <> 'refused' AND CASE kind
    WHEN 'decisions' THEN EXISTS (FROM frozen_days WHERE day BETWEEN first_day AND last_day)
    ELSE EXISTS (FROM frozen_days) OR EXISTS (FROM removals WHERE cause = 'expired') END;

CREATE OR REPLACE VIEW heads AS
    FROM loads WHERE status IN ('loaded', 'superseded') QUALIFY id = max(id) OVER (PARTITION BY series);

-- Where successive versions of a file repeat an entry it is kept once: `since` is the first of them, `load_id` the last.
ALTER TABLE history ADD COLUMN since INTEGER;
ALTER TABLE quarantine ADD COLUMN since INTEGER;

ALTER TABLE quarantine ADD COLUMN person VARCHAR; -- log.person

-- The entries that have left the quarantine.
CREATE TABLE old_quarantine AS SELECT *, 0 AS cleared_by FROM quarantine LIMIT 0;

-- A load repeated all the rows of `of_load`, from `first_row` to `last_row`, that were current once it was merged.
CREATE TABLE duplicates (
    load_id INTEGER NOT NULL,
    of_load INTEGER NOT NULL,
    first_row BIGINT NOT NULL,
    last_row BIGINT NOT NULL
);

-- A load took the place of rows of another: without ids, as a snapshot, or standing in for a file that was gone.
CREATE TABLE replacements (
    load_id INTEGER NOT NULL,
    replaced_by INTEGER NOT NULL,
    "rows" BIGINT NOT NULL,
    first_row BIGINT,
    last_row BIGINT,
    kept VARCHAR -- 'lines': `replaced_by` has them on the same lines; 'copy': `replaced_rows` has them; NULL: lost
);
