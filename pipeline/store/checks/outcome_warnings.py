"""Ask what the rows of outcomes mean, where the figures depend on it: their absence, their repeats and their delay."""

from collections.abc import Iterator
from datetime import date

from equita.pipeline.read.late_outcomes import awaited_answer, late_outcome_warnings
from equita.pipeline.store.checks.repeated_outcomes import find_repeated_outcomes, may_repeat, repeated_rows_sql
from equita.pipeline.store.db.store import Store
from equita.schemas.counts import Counts
from equita.schemas.data_warnings import DataWarning, WarningKind
from equita.schemas.settings import Settings

_MIN_OUTCOMES = 20  # fewer are all alike by chance
_FEW_ABSENT, _FEW_OTHERS = 0.05, 0.02
_FEW_CORRECTED = 0.1  # of the yeses


def absent_outcome_warnings(counts: Counts, settings: Settings) -> Iterator[DataWarning]:
    """Warn if only one answer is recorded: of the other, either the cases are absent or nothing has arrived."""
    outcome = settings.outcome
    if not outcome or outcome.absent_means == "unknown":
        return
    cases = counts.group_counts.filter(grain="all", attribute=next(iter(settings.attributes)))
    columns = ("tp", "fp", "fn", "tn", "unobserved", "unobserved_selected")
    tp, fp, fn, tn, unobserved, of_yeses = (int(cases[column].sum()) for column in columns)
    yeses, noes = (tp + fn, fp + tn) if outcome.yes_predicts == "yes" else (fp + tn, tp + fn)
    absent = {"all": unobserved, "yes": of_yeses, "no": unobserved - of_yeses}[outcome.observed_for]
    usual, other, others = ("yes", "no", noes) if yeses > noes else ("no", "yes", yeses)
    known, kind, setting = yeses + noes, WarningKind.DOUBTFUL_OUTCOMES, "outcome.absent_means"
    if known < _MIN_OUTCOMES:
        return
    if outcome.absent_means == usual and not others:
        message = (
            f'no case has a {other} as its outcome, so {setting} = "{usual}" gives all {known:,} a {usual}. Check that '
            "the outcomes have arrived, and that their ids are written as the log's are."
        )
        yield DataWarning(kind, message, known, setting, name=f"no outcome is {other}", withholds=True)
    elif (
        not outcome.absent_means and others <= _FEW_OTHERS * known and absent >= known * (1 if others else _FEW_ABSENT)
    ):
        message = (
            f"{'nearly ' * bool(others)}all of the {known:,} outcomes are a {usual}, and {absent:,} mature cases have "
            f'none. If only those with a {usual} are recorded, set {setting} = "{other}". If the others are not known, '
            'set it to "unknown".'
        )
        yield DataWarning(kind, message, absent, setting, withholds=True)


def stored_outcome_warnings(store: Store, settings: Settings, as_of: date) -> Iterator[DataWarning]:
    outcome = settings.outcome
    if outcome and settings.log.id and not may_repeat(settings):
        yield from _corrected_yeses(store, outcome.has_source)
    if not (outcome and outcome.time):
        return
    is_dated = f"outcome_on <= DATE '{as_of}' AND outcome IS NOT NULL"
    if may_repeat(settings) and not outcome.repeated:
        find_repeated_outcomes(store, settings)
        yield from _undone_yeses(store, f"{repeated_rows_sql(settings)} WHERE {is_dated}")
    tables = " UNION ALL ".join(f"SELECT outcome FROM {table} WHERE {is_dated}" for table in ("decisions", "outcomes"))
    dated = dict(store.rows(f"SELECT outcome, count(*) FROM ({tables}) GROUP BY 1"))
    if (answer := awaited_answer(settings, dated)) is None:
        return
    awaited = f"WHERE {is_dated} AND outcome = {answer}"
    pairs = [f"SELECT outcome_on, decided_on FROM decisions {awaited}"]
    if outcome.has_source:
        first = f"SELECT id, min(outcome_on) AS outcome_on FROM outcomes {awaited} GROUP BY id"
        pairs.append(f"SELECT o.outcome_on, decided_on FROM ({first}) AS o JOIN decisions USING (id)")
    delays = f"""SELECT outcome_on - decided_on AS days, count(*) AS "rows" FROM ({" UNION ALL ".join(pairs)})
                 WHERE days >= 0 GROUP BY 1"""
    yield from late_outcome_warnings(store.frame(delays), settings, as_of)


def _undone_yeses(store: Store, rows: str) -> Iterator[DataWarning]:
    """Ask for outcome.repeated if a case has a yes, and a no that is dated or was delivered after it."""
    last_is_no = "NOT arg_max(outcome, outcome_on) OR NOT arg_max(outcome, (load_id, outcome_on))"
    undone = f"SELECT id FROM {rows} GROUP BY id HAVING bool_or(outcome)"
    if cases := store.value(f"SELECT count(*) FROM ({undone} AND ({last_is_no}))"):
        message = (
            f"{cases:,} cases have a yes as their outcome on one day and a no on another, as when a default is cured. "
            'If a yes on any day within the horizon counts, set outcome.repeated = "any". If only the last status '
            'counts, or the later rows are corrections, set it to "latest".'
        )
        yield DataWarning(WarningKind.DOUBTFUL_OUTCOMES, message, cases, "outcome.repeated")


def _corrected_yeses(store: Store, are_apart: bool) -> Iterator[DataWarning]:
    """With no dated row of its own, a later status is a correction. That is doubtful once it undoes many yeses."""
    table = "outcomes" if are_apart else "decisions"
    undone = f"FROM {table} WHERE NOT outcome AND id IN (SELECT id FROM past_{table} WHERE outcome)"
    cases = store.value(f"SELECT count(*) {undone}")
    if cases >= _MIN_OUTCOMES and cases >= _FEW_CORRECTED * store.value(f"SELECT count(*) FROM {table} WHERE outcome"):
        source = "" if are_apart else "deliver them apart, in outcome.files (copies will do) or outcome.query, "
        message = (
            f"later rows have corrected the outcome of {cases:,} cases from a yes to a no. If they are statuses, as "
            f"when a default is cured, {source}give each row its date, and set outcome.time and outcome.repeated."
        )
        yield DataWarning(WarningKind.DOUBTFUL_OUTCOMES, message, cases, "outcome.repeated", name="corrected outcomes")
