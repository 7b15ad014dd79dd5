-- As the view of the same name. Rows are never deleted.
CREATE TABLE incident_actions (
    id BIGINT NOT NULL,
    incident BIGINT NOT NULL,
    action VARCHAR NOT NULL,
    decided_on DATE NOT NULL,
    decided_by VARCHAR,
    note VARCHAR NOT NULL,
    until DATE,
    applied_on DATE,
    applied_note VARCHAR,
    recorded_on DATE NOT NULL,
    withdraws BIGINT,
    ended_by VARCHAR,
    accepted_gap DOUBLE -- its size at the time, by which a log without dates tells that it has widened
);

-- As the view of the same name.
CREATE TABLE incident_gaps (
    incident BIGINT NOT NULL,
    attribute VARCHAR NOT NULL,
    group_name VARCHAR,
    reference VARCHAR,
    metric VARCHAR,
    compare VARCHAR,
    dimension VARCHAR,
    level VARCHAR,
    key VARCHAR NOT NULL,
    topic VARCHAR NOT NULL,
    leads BOOLEAN NOT NULL,
    raised_in DATE,
    last_day DATE,
    gap DOUBLE,
    is_named BOOLEAN NOT NULL
);

ALTER TABLE incidents ADD COLUMN renewed_in_run BIGINT;
ALTER TABLE incidents ADD COLUMN renewed_by VARCHAR;
ALTER TABLE incidents ADD COLUMN resolved BOOLEAN; -- at the last run
