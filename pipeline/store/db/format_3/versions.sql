-- A row's past is typed: `past_decisions`, `past_outcomes` and `past_people` follow the settings, like the tables of the
-- current rows (see versions.py). format_3_rows.py fills them, and drops the tables that they replace.

ALTER TABLE old_quarantine RENAME TO past_quarantine;
ALTER TABLE past_quarantine RENAME cleared_by TO to_load;

-- A load gave too the versions of `of_load`, from `first_row` to `last_row`, that were current once it was merged or,
-- with `of_past`, that were not. If `of_load` is the later one, it replaced the rows, and has them on the same lines.
ALTER TABLE duplicates RENAME TO repeats;
ALTER TABLE repeats ADD COLUMN of_past BOOLEAN DEFAULT false;

-- Rows of `load_id` would count again if `to_load` were unloaded, and the store no longer has them.
CREATE TABLE forgotten (
    load_id INTEGER NOT NULL,
    to_load INTEGER NOT NULL,
    "rows" BIGINT NOT NULL -- those among them that `to_load` counts as replaced
);
