-- The score bins of the rows that retention removed, as cells of core/count/score_bins.py.
CREATE TABLE archived_bins (
    histogram VARCHAR NOT NULL,
    logged_as VARCHAR NOT NULL, -- the log's column that was binned
    bucket DATE NOT NULL,
    attributes VARCHAR[] NOT NULL,
    bin INTEGER NOT NULL,
    selected BOOLEAN NOT NULL,
    explored BOOLEAN NOT NULL,
    positive BOOLEAN,
    n DOUBLE NOT NULL,
    position_sum DOUBLE NOT NULL,
    live_position_sum DOUBLE NOT NULL
);
