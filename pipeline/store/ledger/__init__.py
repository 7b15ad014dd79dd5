"""What was delivered: the files, one record for each load, and the rows that were invalid."""
