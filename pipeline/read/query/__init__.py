"""Read a `query` from `[database]`. `query_cells` is the source; only it and `cursors` need SQLAlchemy."""
