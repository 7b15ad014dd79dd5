-- Where the latest version of a large CSV file ended, so that only the lines that it gains need reading.
CREATE TABLE file_ends (
    load_id INTEGER NOT NULL,
    bytes BIGINT NOT NULL,
    lines BIGINT NOT NULL,
    undecided BIGINT NOT NULL,
    decimal_marks VARCHAR NOT NULL, -- what its columns of numbers showed
    erasures VARCHAR NOT NULL -- a checksum of the erasures under which it was loaded
);
