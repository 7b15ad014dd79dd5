"""Tell of the outcomes that come for cases archived without one. No id is kept of those cases, so counts must tell."""

from collections import Counter
from datetime import date

import polars as pl

from equita.pipeline.store.db.store import Store
from equita.pipeline.store.ledger.loads import Load, read_loads
from equita.schemas.data_warnings import DataWarning, WarningKind
from equita.schemas.settings import Settings

_SETTING = "outcome.column"  # so the warning withholds only the verdicts on outcomes
_NAME = "outcomes with no decision"  # one for all files: those of rows that log.keep leaves out come in each
_WARNED = f"FROM data_warnings WHERE kind = '{WarningKind.PAST_RETENTION}' AND setting = '{_SETTING}'"
REMEDY = "They cannot be counted: to count them, load all the files into a new system.workspace."


def observed_sql(settings: Settings) -> str:
    """The condition on decisions that do not hide their outcome."""
    if not settings.outcome:
        return "false"
    return {"all": "selected IS NOT NULL", "yes": "selected", "no": "NOT selected"}[settings.outcome.observed_for]


def has_outcome_sql(settings: Settings) -> str:
    """The condition on decisions that have an outcome, in their own row or apart."""
    if not settings.outcome:
        return "false"
    apart = " OR id IN (SELECT id FROM outcomes WHERE outcome IS NOT NULL)" * settings.outcome.has_source
    return f"(outcome IS NOT NULL{apart})"


class LostOutcomes:
    """Those of one load."""

    def __init__(self, store: Store, settings: Settings, load: Load) -> None:
        self._store, self._settings, self._load = store, settings, load
        self._of_day: Counter[date] = Counter()
        self._unmatched: list[pl.DataFrame] = []
        self._lacking = store.value("SELECT sum(lacking_outcome) FROM archived_rows") or 0
        self._is_read_anew = bool(self._lacking and read_loads(store, f"id = {load.id}"))
        own = f"load_id = {load.id}" if self._is_read_anew else f"load_id IN {load.earlier_versions}"
        self._known = self._lacking and (store.value(f'SELECT max("rows") {_WARNED} AND {own}') or 0)

    def add_archived(self, decisions: pl.DataFrame) -> None:
        """Note the outcomes that these decisions of archived days have in their own rows."""
        if "outcome" in decisions:
            self._of_day.update(dict(decisions.drop_nulls("outcome")["decided_on"].value_counts().rows()))

    def add_outcomes(self, rows: pl.DataFrame) -> None:
        """Note those that match no decision. One is not `due` if it is dated past the horizon of every archived day."""
        if not (self._lacking and (outcome := self._settings.outcome)):
            return
        last_due = f"(SELECT max(day) FROM archived_days) + {outcome.horizon_days}"
        due = f"coalesce(outcome_on <= {last_due}, true)" if outcome.time and outcome.horizon_days else "true"
        unmatched = self._store.relation(rows).filter("outcome IS NOT NULL AND id NOT IN (SELECT id FROM decisions)")
        self._unmatched.append(unmatched.project(f"hash(id) AS id, {due} AS due").pl())

    def warn(self) -> None:
        """After the merge."""
        if self._lacking and self._of_day:
            self._warn_of_filled_rows()
        if self._unmatched:
            self._warn_of_unmatched(pl.concat(self._unmatched))

    def _warn_of_filled_rows(self) -> None:
        days = self._store.rows("SELECT day, with_outcome, lacking_outcome FROM archived_rows")
        if lost := sum(min(max(self._of_day[day] - had, 0), lacking) for day, had, lacking in days):
            message = f"{lost:,} rows give an outcome to cases that retention has archived without one. {REMEDY}"
            self._load.warn(WarningKind.PAST_RETENTION, lost, message, _SETTING)

    def _warn_of_unmatched(self, unmatched: pl.DataFrame) -> None:
        """All may be lost. But in a delivery that repeats earlier ones, only those beyond what the archive has had."""
        store, repeats = self._store, self._repeats_earlier()
        lost = due = unmatched.filter("due")["id"].n_unique()
        if self._is_read_anew:
            lost = min(due, self._known)
        elif repeats:
            # Of the days that an older format archived, it is not known how many had an outcome.
            is_counted = not store.value("SELECT 1 FROM archived_days ANTI JOIN archived_rows USING (day) LIMIT 1")
            more = unmatched["id"].n_unique() - store.value("SELECT sum(with_outcome) FROM archived_rows")
            lost = min(due, max(self._known, more if is_counted else 0))
        if not (lost := min(lost, self._lacking)):
            return
        if repeats and not self._is_read_anew:  # or the same outcomes would add up night after night
            of_outcomes = "load_id IN (SELECT id FROM loads WHERE kind = 'outcomes')"
            store.execute(f'DELETE {_WARNED} AND {of_outcomes} AND "rows" <= {lost}')
        message = (
            f"{lost:,} outcomes match no decision, and may be of cases that retention has archived without one. "
            + REMEDY
        )
        self._load.warnings.append(DataWarning(WarningKind.PAST_RETENTION, message, lost, _SETTING, name=_NAME))

    def _repeats_earlier(self) -> bool:
        """Whether it is a whole fetch, has duplicates, or stands in for a version that could not be read anew."""
        load = self._load
        if load.is_fetch:
            return not load.is_partial
        last = f"SELECT arg_max(status, id) FROM loads WHERE id IN {load.earlier_versions}"
        return load.duplicate > 0 or self._store.value(last) == "superseded"
