-- The registry. Its columns follow the settings, like those of `decisions`; until they name one, it is empty.
CREATE TABLE people (load_id INTEGER, "row" BIGINT, id VARCHAR);

-- Of the cases that retention removed, how many had their person in the registry.
CREATE TABLE archived_matches (bucket DATE NOT NULL, selected BOOLEAN NOT NULL, n BIGINT NOT NULL, matched BIGINT NOT NULL);

-- The people whose last case has expired, for as long as exports of the registry keep repeating them.
CREATE TABLE expired_people (salted_sha256 VARCHAR NOT NULL, seen_on DATE NOT NULL);

-- `erase --person`: the people, and the ids of their cases, which is all that an outcome names.
CREATE TABLE erased_people (salted_sha256 VARCHAR NOT NULL);
CREATE TABLE erased_cases (salted_sha256 VARCHAR NOT NULL, person_sha256 VARCHAR NOT NULL);
