-- The further fields of `DataWarning`.
ALTER TABLE data_warnings ADD COLUMN name VARCHAR;
ALTER TABLE data_warnings ADD COLUMN withholds BOOLEAN;
ALTER TABLE data_warnings ADD COLUMN since DATE;

-- Amounts are now checked among the stored rows, on every run.
DELETE FROM data_warnings WHERE kind = 'percent_as_fraction';
UPDATE data_warnings SET kind = 'doubtful_numbers' WHERE kind IN ('stand_ins_in_bands', 'dates_in_bands');
UPDATE data_warnings SET kind = 'repeated_rows' WHERE kind = 'repeated_ids';
