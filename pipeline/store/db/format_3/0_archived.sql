-- The counts of the rows that retention removed are called archived, in tables and facts alike.
ALTER TABLE frozen RENAME TO archived_cells;
ALTER TABLE frozen_days RENAME TO archived_days;
ALTER TABLE frozen_breakdown RENAME TO archived_breakdown;
ALTER TABLE frozen_person_sums RENAME TO archived_person_sums;
UPDATE facts SET name = replace(name, 'frozen_', 'archived_');
UPDATE facts SET name = 'archived_parts' WHERE name = 'archived_further';
ALTER TABLE archived_cells RENAME piece TO bucket;
ALTER TABLE archived_cells RENAME level TO scaled_score;
