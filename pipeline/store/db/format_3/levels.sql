-- The cells of each level keep the keys and sums of core/count/decision_parts.py too. Earlier cells count in no such metric.
ALTER TABLE archived_breakdown ADD COLUMN recommended BOOLEAN;
ALTER TABLE archived_breakdown ADD COLUMN referred BOOLEAN;
ALTER TABLE archived_breakdown ADD COLUMN stages_passed INTEGER;
ALTER TABLE archived_breakdown ADD COLUMN under_way BIGINT;
ALTER TABLE archived_breakdown ADD COLUMN amount_sums HUGEINT[];

-- A row on a level has its dimension here, and the level in `segment`.
ALTER TABLE archived_person_sums ADD COLUMN dimension VARCHAR;
