-- The alert register. Rows are never deleted.
CREATE TABLE alerts (
    id BIGINT NOT NULL,
    kind VARCHAR NOT NULL,
    attribute VARCHAR,
    group_name VARCHAR,
    reference VARCHAR,
    metric VARCHAR,
    criterion VARCHAR,
    shape VARCHAR,
    direction VARCHAR,
    grain VARCHAR NOT NULL,
    started_in DATE,
    raised_in DATE,
    last_seen_in DATE,
    value_before DOUBLE,
    value_after DOUBLE,
    gap_before DOUBLE,
    gap_after DOUBLE,
    tolerance DOUBLE,
    status VARCHAR NOT NULL,
    closed_on DATE,
    note VARCHAR,
    -- What the monitor had seen when the alert was closed: its series starts again from there.
    closed_as_of DATE,
    closed_cases BIGINT
);

CREATE TABLE loop_evidence (
    alert_id BIGINT NOT NULL,
    evidence VARCHAR NOT NULL,
    value DOUBLE NOT NULL,
    threshold DOUBLE NOT NULL
);

CREATE TABLE monitor_checks (
    attribute VARCHAR NOT NULL,
    check_name VARCHAR NOT NULL,
    obstacle VARCHAR,
    groups_tested BIGINT NOT NULL,
    groups_untested BIGINT NOT NULL
);

-- The latest run that the monitor has seen: at most one row.
CREATE TABLE monitor_state (as_of DATE NOT NULL, cases BIGINT NOT NULL);
