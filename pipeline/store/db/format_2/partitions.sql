-- A file under partition folders is now known by their values too, so its cached hash is worked out again.
DELETE FROM file_hashes WHERE file LIKE '%=%/%';
