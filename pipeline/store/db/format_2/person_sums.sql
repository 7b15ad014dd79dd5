-- The view person_sums as it stood when retention last removed rows. It names nobody.
CREATE TABLE frozen_person_sums (
    grain VARCHAR NOT NULL,
    window_start DATE,
    attribute VARCHAR NOT NULL,
    group_name VARCHAR NOT NULL,
    segment VARCHAR,
    score_low DOUBLE,
    score_high DOUBLE,
    metric VARCHAR NOT NULL,
    people BIGINT NOT NULL,
    cases BIGINT NOT NULL,
    total DOUBLE NOT NULL,
    squares DOUBLE NOT NULL,
    pairs DOUBLE NOT NULL,
    pair_total DOUBLE NOT NULL,
    pair_products DOUBLE NOT NULL,
    moved_cases BIGINT NOT NULL
);
