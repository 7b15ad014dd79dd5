-- The alerts that are one problem. Rows are never deleted, so that no id is used twice.
CREATE TABLE incidents (
    id BIGINT NOT NULL,
    opened_on DATE,
    opened_in_run BIGINT,
    owner VARCHAR,
    due_on DATE,
    closed_on DATE,
    closed_by VARCHAR,
    note VARCHAR,
    merged_into BIGINT -- the older incident that took its alerts
);

ALTER TABLE alerts ADD COLUMN incident BIGINT;
ALTER TABLE alerts ADD COLUMN subject VARCHAR[]; -- core/monitor/subjects.py: topic, attribute and the group's parts
ALTER TABLE alerts ADD COLUMN restarted_on DATE; -- the first day of its series, if an earlier alert was closed
ALTER TABLE alerts ADD COLUMN lapsed BOOLEAN; -- the last run no longer raised it
ALTER TABLE alerts ADD COLUMN unloading VARCHAR; -- a file unloaded since the last run of the monitor
ALTER TABLE alerts ADD COLUMN unloaded_file VARCHAR;

-- As the view of the same name. It is stored, since the rows behind a cause may be archived or corrected.
CREATE TABLE alert_causes (
    alert BIGINT NOT NULL,
    dimension VARCHAR NOT NULL,
    level VARCHAR NOT NULL,
    share_of_change DOUBLE,
    named BOOLEAN NOT NULL,
    treatment_share DOUBLE,
    mix_share DOUBLE,
    began_with_change BOOLEAN NOT NULL,
    gap_before DOUBLE,
    gap_after DOUBLE,
    weight_before DOUBLE,
    weight_after DOUBLE,
    reference_weight_before DOUBLE,
    reference_weight_after DOUBLE,
    cases BIGINT NOT NULL,
    measured_to DATE
);

-- The archived counts by each column of log.breakdown: one column at a time, and with no score.
CREATE TABLE frozen_breakdown (
    dimension VARCHAR NOT NULL, -- folded
    level VARCHAR,
    bucket DATE NOT NULL,
    attributes VARCHAR[] NOT NULL,
    selected BOOLEAN NOT NULL,
    positive BOOLEAN,
    late BOOLEAN NOT NULL,
    n BIGINT NOT NULL
);

-- Earlier alerts start with one incident for each group. The next run, which has the counts, merges them.
CREATE TEMP TABLE first_incidents AS
    SELECT row_number() OVER (ORDER BY min(id)) AS id, list(id) AS members, closed_on, arg_max(note, id) AS note
    FROM alerts
    GROUP BY attribute, lower(group_name), CASE WHEN attribute IS NULL THEN concat(kind, raised_in) END, closed_on;
INSERT INTO incidents (id, closed_on, note) SELECT id, closed_on, note FROM first_incidents;
-- A new table, since DuckDB cannot commit an update of a table that the same transaction has altered.
CREATE OR REPLACE TABLE alerts AS
    SELECT a.* REPLACE (f.id AS incident)
    FROM alerts AS a JOIN first_incidents AS f ON list_contains(f.members, a.id) ORDER BY a.id;
DROP TABLE first_incidents;
