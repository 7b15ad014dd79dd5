-- The keys and sums of core/count/further_cells.py. They are NULL in the cells of a log that had no use for them.
ALTER TABLE frozen ADD COLUMN recommended BOOLEAN;
ALTER TABLE frozen ADD COLUMN referred BOOLEAN;
ALTER TABLE frozen ADD COLUMN stages_passed INTEGER;
ALTER TABLE frozen ADD COLUMN under_way BIGINT;
ALTER TABLE frozen ADD COLUMN amount_sums HUGEINT[];
