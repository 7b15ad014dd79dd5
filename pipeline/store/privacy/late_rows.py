"""Rows that arrive after retention has removed them, or others of their day: count none twice, and tell of any lost."""

import secrets
from collections import Counter
from datetime import date

import polars as pl

from equita.pipeline.progress import warn
from equita.pipeline.store.checks.data_warnings import warnings_of
from equita.pipeline.store.count.left_out import row_cases_sql
from equita.pipeline.store.count.registry_join import with_registry
from equita.pipeline.store.db.row_tables import attribute_list
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.ledger import quarantine
from equita.pipeline.store.ledger.loads import Load, read_loads
from equita.pipeline.store.merge.scopes import is_whole, own_days
from equita.pipeline.store.privacy.erased_rows import salted_sql
from equita.pipeline.store.privacy.lost_outcomes import REMEDY, LostOutcomes, has_outcome_sql, observed_sql
from equita.schemas.data_warnings import WarningKind
from equita.schemas.settings import Settings

_SETTING = "system.retention_days"


def expiry_salt(store: Store) -> str:
    """The salt of the hashes by which what has expired is known again."""
    if not (salt := store.fact("expiry_salt")):
        store.set_fact("expiry_salt", salt := secrets.token_hex(32))
    return str(salt)


def note_expiring_rows(store: Store, settings: Settings, expiring: str) -> None:
    """Keep the number of rows and of outcomes of each day, and what counts of each undecided row that has no date."""
    has_outcome = has_outcome_sql(settings)
    store.execute(
        f"""INSERT INTO archived_rows
            SELECT decided_on, count(*), count_if({has_outcome}),
                count(*) FILTER ({observed_sql(settings)} AND NOT {has_outcome})
            FROM decisions WHERE {expiring} AND decided_on IS NOT NULL GROUP BY 1"""
    )
    if settings.has_undecided:
        undated = with_registry(settings, f"(FROM decisions WHERE {expiring} AND decided_on IS NULL)")
        salted_id = salted_sql(expiry_salt(store), "id") if settings.log.id else "NULL"
        store.execute(
            f"""INSERT INTO archived_undated
                SELECT load_id, {salted_id}, {attribute_list(settings)}, {row_cases_sql(settings)} FROM {undated}"""
        )


class LateRows:
    """Those of one load."""

    def __init__(self, store: Store, settings: Settings, load: Load, archived_days: pl.Series) -> None:
        self._store, self._settings, self._load = store, settings, load
        self._days = archived_days if load.kind == "decisions" else archived_days.clear()
        self._dropped: Counter[date] = Counter()
        self._outcomes = LostOutcomes(store, settings, load) if len(archived_days) else None
        # When the files are read anew, one that was archived itself has nothing new.
        self._may_be_new = (
            len(self._days) > 0
            and load.series == load.id
            and (
                not read_loads(store, f"id = {load.id}")
                or any(old.setting == _SETTING for old in warnings_of(store, load.id))
            )
        )

    def without_archived_days(self, rows: pl.DataFrame, are_valid: bool) -> pl.DataFrame:
        """Drop the rows of days that have archived cases, since they may be among them. Outcomes all stay."""
        if self._outcomes and are_valid and self._load.kind == "outcomes":
            self._outcomes.add_outcomes(rows)
        if self._days.is_empty():
            return rows
        is_late = pl.col("decided_on").is_in(self._days.implode()).fill_null(False)
        late = rows.filter(is_late)
        quarantine.add_expired(self._store, self._load, late.height)
        if self._outcomes and are_valid:
            cases = late.unique("id") if "id" in late else late
            self._dropped.update(dict(cases["decided_on"].value_counts().rows()))
            self._outcomes.add_archived(cases)
        return rows.filter(~is_late)

    def take_over_undated(self) -> None:
        """Before the merge: stop counting as archived its undated rows, and as lost the outcomes of its cases."""
        store, settings, load = self._store, self._settings, self._load
        if self._outcomes and load.kind == "decisions":
            self._outcomes.take_back_matched()
        if load.kind != "decisions" or not store.value("SELECT 1 FROM archived_undated LIMIT 1"):
            return
        if settings.log.id:
            hashed = salted_sql(expiry_salt(store), "id")
            again = f"salted_id IN (SELECT {hashed} FROM decisions WHERE load_id = {load.id})"
        else:
            again = "true" if is_whole(settings, load) else own_days(settings, load)
        entries = f"""SELECT entry FROM (SELECT rowid AS entry, *, NULL::DATE AS decided_on FROM archived_undated)
                      WHERE load_id = {load.id} OR {again}"""
        if store.value(f"DELETE FROM archived_undated WHERE rowid IN ({entries})"):
            load.archived = True  # unloading it would not bring their counts back

    def warn_of_lost_rows(self) -> None:
        """After the merge: warn of those that cannot be among the archived, or that a file of new rows brought."""
        if self._outcomes:
            self._outcomes.record(self._dropped)
        if not (dropped := self._dropped.total()):
            return
        load, archived = self._load, dict(self._store.rows('SELECT day, "rows" FROM archived_rows'))
        lost = sum(max(rows - archived.get(day, rows), 0) for day, rows in self._dropped.items())
        if self._may_be_new and not (load.duplicate or load.corrections or load.replaced):
            lost = dropped
        if lost:
            load.warn(
                WarningKind.PAST_RETENTION,
                lost,
                f"{lost:,} rows are of days that retention has archived, and seem not to be among the archived cases. "
                + REMEDY,
                _SETTING,
            )
        elif load.series == load.id:
            warn(f"{load.file}: {dropped:,} rows are of days that retention has archived. None is counted again.")
