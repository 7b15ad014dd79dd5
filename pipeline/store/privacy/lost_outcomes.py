"""Tell of the outcomes that come for cases archived without one. No id is kept of those cases, so counts must tell.

An outcome that reaches no stored case is lost, unless its delivery must be repeating it or its decision comes later.
The table `lost_outcomes` has the count of each load, which outlasts later versions of the file and new readings.
"""

from collections import Counter
from datetime import date

import polars as pl

from equita.pipeline.store.checks.data_warnings import StandingWarning
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.db.versions import versions_sql
from equita.pipeline.store.ledger.loads import Load, next_load_id, read_loads
from equita.pipeline.store.merge.repeats import given_sql
from equita.schemas.data_warnings import DataWarning, WarningKind
from equita.schemas.rows import QUERY_NAMES
from equita.schemas.settings import Settings

_SETTING = "outcome.column"  # so the warning withholds only the verdicts on outcomes
# By the kind of file: the name for log.confirmed, one for all files since a false alarm comes in each, and the words.
_WORDS = {
    "outcomes": ("outcomes with no decision", "outcomes match no decision, and may be of"),
    "decisions": ("outcomes in archived rows", "rows seem to give an outcome to"),
}
_UNMATCHED = "outcome IS NOT NULL AND id NOT IN (SELECT id FROM decisions)"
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


def note_strays(store: Store, among: str) -> None:
    """Count the outcomes that match no decision while nothing is archived. A whole export will repeat them too."""
    if store.value("SELECT 1 FROM archived_days LIMIT 1"):
        return
    strays = store.value(f"SELECT count(DISTINCT id) FROM outcomes WHERE {_UNMATCHED} AND {among}")
    if strays > _strays(store)["cases"]:
        store.set_fact("stray_outcomes", {"cases": strays, "before_load": next_load_id(store)})


def lost_outcome_warnings(store: Store) -> list[StandingWarning]:
    """Those of the deliveries that add up, or of the one repeating delivery that has lost more than all of them."""
    losses = store.rows(
        """SELECT least(due, unexplained) AS lost, repeats, held_by, kind FROM lost_outcomes JOIN loads ON id = load_id
           WHERE lost > 0 AND status IN ('loaded', 'superseded') ORDER BY id DESC"""
    )
    adding = [loss for loss in reversed(losses) if not loss[1]]
    told = max([*([loss] for loss in losses if loss[1]), adding], key=lambda some: sum(lost for lost, *_ in some))
    warnings = []
    for lost, _, file, kind in told:
        rows, (name, words) = min(lost, _lacking(store)), _WORDS[kind]
        message = f"{rows:,} {words} cases that retention has archived without one. {REMEDY}"
        warning = DataWarning(WarningKind.PAST_RETENTION, message, rows, _SETTING, name=name)
        warnings.append(StandingWarning(warning, file, kind))
    return warnings


def _lacking(store: Store) -> int:
    return int(store.value("SELECT sum(lacking_outcome) FROM archived_rows") or 0)


def _strays(store: Store) -> dict[str, int]:
    return store.fact("stray_outcomes") or {"cases": 0, "before_load": 0}


class LostOutcomes:
    """Those of one load."""

    def __init__(self, store: Store, settings: Settings, load: Load) -> None:
        self._store, self._settings, self._load = store, settings, load
        self._of_day: Counter[date] = Counter()
        self._unmatched: list[pl.DataFrame] = []
        self._lacking = _lacking(store)
        self._is_read_anew = bool(read_loads(store, f"id = {load.id}"))

    def add_archived(self, decisions: pl.DataFrame) -> None:
        """Note the outcomes that these decisions of archived days have in their own rows."""
        if "outcome" in decisions:
            self._of_day.update(dict(decisions.drop_nulls("outcome")["decided_on"].value_counts().rows()))

    def add_outcomes(self, rows: pl.DataFrame) -> None:
        """Note those that match no decision."""
        if self._lacking:
            unmatched = self._store.relation(rows).filter(_UNMATCHED)
            self._unmatched.append(unmatched.project(f"hash(id) AS id, {self._due_sql()} AS due").pl())

    def take_back_matched(self) -> None:
        """Before decisions are merged: stop counting the outcomes that came before them."""
        store, load, strays = self._store, self._load, _strays(self._store)
        losing = "(SELECT load_id FROM lost_outcomes WHERE least(due, unexplained) > 0)"
        if self._is_read_anew or not self._settings.log.id or not (strays["cases"] or store.rows(losing)):
            return
        if not store.value(
            f"""CREATE OR REPLACE TEMP TABLE early AS FROM {versions_sql("outcomes")} WHERE outcome IS NOT NULL
                AND id IN (SELECT id FROM decisions WHERE load_id = {load.id})
                AND id NOT IN (SELECT id FROM decisions WHERE load_id < {load.id})"""
        ):
            return
        matched = store.value(f"SELECT count(DISTINCT id) FROM early WHERE load_id < {strays['before_load']}")
        store.set_fact("stray_outcomes", strays | {"cases": max(strays["cases"] - matched, 0)})
        # What an earlier whole fetch repeated is forgotten, but it gave all that was stored.
        store.execute(
            f"""UPDATE lost_outcomes SET due = due - n_due, unexplained = unexplained - n FROM (
                    SELECT given_by, count(DISTINCT id) AS n, count(DISTINCT id) FILTER ({self._due_sql()}) AS n_due
                    FROM (FROM {given_sql("early", losing)} UNION ALL
                        SELECT early.*, later.load_id FROM early JOIN lost_outcomes AS later
                        ON repeats AND later.load_id > early.load_id AND later.load_id < coalesce(to_load, {load.id})
                        WHERE later.load_id IN (SELECT id FROM loads WHERE file = $query))
                    GROUP BY 1
                ) WHERE load_id = given_by""",
            query=QUERY_NAMES["outcomes"],
        )

    def record(self, rows_of_day: Counter[date]) -> None:
        """After the merge. `rows_of_day` counts the load's rows of archived days."""
        store, load = self._store, self._load
        due, unexplained, repeats = self._count_unmatched() if self._unmatched else self._count_filled(rows_of_day)
        if self._is_read_anew:  # it may have had its share in the archive, so it can only have lost fewer
            store.execute(f"UPDATE lost_outcomes SET due = least(due, {due}) WHERE load_id = {load.id}")
            return
        store.execute(f"DELETE FROM lost_outcomes WHERE load_id = {load.id}")  # of a forgotten load with this number
        if min(due, unexplained) > 0:
            store.execute(f"INSERT INTO lost_outcomes VALUES ({load.id}, {due}, {unexplained}, {repeats})")

    def _count_filled(self, rows_of_day: Counter[date]) -> tuple[int, int, bool]:
        """It must be repeating the outcomes that a day had, less one for each row of the day that it leaves out."""
        lost, repeats = 0, True
        for day, rows, had, lacking in self._store.rows("FROM archived_rows") if self._of_day else ():
            left_out = max(rows - rows_of_day[day], 0)
            if (filled := min(self._of_day[day] - max(had - left_out, 0), lacking)) > 0:
                lost, repeats = lost + filled, repeats and not left_out
        return lost, lost, repeats

    def _count_unmatched(self) -> tuple[int, int, bool]:
        """If it repeats earlier deliveries, it is taken to repeat the outcomes of the archive and the strays too."""
        store, unmatched, repeats = self._store, pl.concat(self._unmatched), self._repeats_earlier()
        unexplained = unmatched["id"].n_unique()
        if repeats and store.value("SELECT 1 FROM archived_days ANTI JOIN archived_rows USING (day) LIMIT 1"):
            unexplained = 0  # of the days that an older format archived, it is not known how many had an outcome
        elif repeats:
            unexplained -= store.value("SELECT sum(with_outcome) FROM archived_rows") + _strays(store)["cases"]
        return unmatched.filter("due")["id"].n_unique(), unexplained, repeats

    def _due_sql(self) -> str:
        """The condition on outcomes that are not dated past the horizon of every archived day."""
        outcome = self._settings.outcome
        if not (outcome and outcome.time and outcome.horizon_days):
            return "true"
        return f"coalesce(outcome_on <= (SELECT max(day) FROM archived_days) + {outcome.horizon_days}, true)"

    def _repeats_earlier(self) -> bool:
        """Whether it is a whole fetch, repeats a stored row, or stands in for a version that could not be read anew."""
        store, load = self._store, self._load
        if load.is_fetch:
            return not load.is_partial
        last = store.value(f"SELECT arg_max(status, id) FROM loads WHERE id IN {load.earlier_versions}")
        return last == "superseded" or bool(store.value(f"SELECT 1 FROM repeats WHERE load_id = {load.id} LIMIT 1"))
