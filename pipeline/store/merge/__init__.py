"""Merge a load with the store, by one rule: the rows in its scope end unless it repeats them, and its others begin.

`scopes` says which rows those are, `merging` applies the rule, and `undoing` takes a load out again.
"""
