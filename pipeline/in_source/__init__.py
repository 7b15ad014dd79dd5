"""Count a log in its database or on Spark, so that cells of counts arrive and no row does.

`counting` is the entry: `plan` chooses the keys, `query` assembles the GROUP BY, `database` or `spark` runs it, and
`cells` validates the result with the reader of files. Only `needs_rows` can be imported without sqlglot.
"""
