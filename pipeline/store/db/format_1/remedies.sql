-- What the last `equita mitigate` found, for later runs to publish again. Aggregates only.
CREATE TABLE mitigation_results (
    view_name VARCHAR NOT NULL,
    valid_for VARCHAR NOT NULL,  -- a hash of the settings and view definitions that it was computed under
    arrow_ipc BLOB NOT NULL
);
