"""Decide which standing warnings could change a verdict, which verdicts those are, and how a user ends each."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from equita.pipeline.read.number_check import warning_name
from equita.pipeline.read.number_columns import number_columns
from equita.pipeline.store.checks.data_warnings import StandingWarning
from equita.schemas.counts import Counts
from equita.schemas.data_warnings import DataWarning, WarningKind
from equita.schemas.doubts import Doubt
from equita.schemas.metrics import amount_metric
from equita.schemas.settings import Settings
from equita.schemas.text import as_toml, fold
from equita.schemas.vocabulary import METRICS

_NOTABLE_SHARE = 0.01  # of the cases
_NOTABLE_UNDECLARED = 0.1  # cases that could not be derived are not misread, only left without a group
# Their own settings have an answer for data that are right as they are.
_ANSWERED_ELSEWHERE = (
    WarningKind.TOTALS_AS_GROUP,
    WarningKind.TWO_SPELLINGS,
    WarningKind.DOUBTFUL_OUTCOMES,
    WarningKind.DAY_ORDER,
    WarningKind.FEW_MATCHED,
)


class JudgedWarning(NamedTuple):
    file: str | None
    warning: DataWarning  # with its whole message, and `withholds` settled
    doubts: tuple[Doubt, ...]


def judge_warnings(standing: Iterable[StandingWarning], counts: Counts, settings: Settings) -> list[JudgedWarning]:
    """The warnings that log.confirmed does not end, each with the verdicts that it withholds."""
    # A unit that was another than the declared one may have been declared since.
    declared = (warning_name(column, column.unit) for column in number_columns(settings) if column.unit)
    confirmed = set(map(fold, [*settings.log.confirmed, *declared]))
    standing = [entry for entry in standing if fold(_name(entry) or "") not in confirmed]
    rows: dict[object, int] = {}  # the few rows of many files add up
    for entry in standing:
        rows[_cause(entry)] = rows.get(_cause(entry), 0) + (entry.warning.rows or 0)
    judged = []
    for entry in standing:
        warning, name = entry.warning, _name(entry)
        withholds = _could_change_a_verdict(warning, rows[_cause(entry)], counts, settings)
        doubts = _doubts(entry, settings) if withholds else ()
        message = warning.message
        if name and (doubts or warning.name):
            message += f" If the data are right as they are, add {as_toml(name)} to log.confirmed."
        if doubts:
            message += f" Until then, {_withheld(doubts)}."
        judged.append(JudgedWarning(entry.file, replace(warning, message=message, withholds=bool(doubts)), doubts))
    return judged


def _name(entry: StandingWarning) -> str | None:
    """What log.confirmed lists to end the warning; None if it cannot."""
    warning = entry.warning
    has_answer = warning.kind in _ANSWERED_ELSEWHERE and (
        warning.kind != WarningKind.TOTALS_AS_GROUP or warning.attribute
    )
    if warning.name or has_answer:
        return warning.name
    if not entry.file:
        return warning.kind.value
    # With its rows, or confirming one version of a file would confirm every later one.
    return f"{warning.kind} in {entry.file}" + (f", {warning.rows} rows" if warning.rows else "")


def _cause(entry: StandingWarning) -> object:
    return entry.warning.kind, entry.warning.setting, entry.warning.withholds, entry.of


def _could_change_a_verdict(warning: DataWarning, rows: int, counts: Counts, settings: Settings) -> bool:
    """Whether its rows are a share of the cases, or enough to move the smallest judged group by the tolerance."""
    if warning.kind == WarningKind.FEW_MATCHED:  # the core judges that window by window
        return False
    if warning.withholds is not None:
        return warning.withholds
    if warning.rows is None or settings.log.count:  # a row may then stand for any number of cases
        return True
    spec, groups = settings.spec, counts.group_counts.filter(grain="all")
    cases = int(groups.filter(attribute=next(iter(settings.attributes)))["n"].sum())
    if warning.kind == WarningKind.NOT_DERIVED:
        return rows >= _NOTABLE_UNDECLARED * cases
    sizes = groups.filter(attribute=warning.attribute) if warning.attribute else groups
    moving = (spec.tolerance_of(of) * n for of, n in sizes.select("attribute", "n").rows() if n >= spec.min_cases)
    return rows >= min([_NOTABLE_SHARE * cases, *moving])


def _doubts(entry: StandingWarning, settings: Settings) -> tuple[Doubt, ...]:
    warning, spec = entry.warning, settings.spec
    table = "outcome" if entry.of == "outcomes" else (warning.setting or "").rpartition(".")[0]
    metrics: tuple[str, ...] = ()
    if table.startswith("amounts."):
        metrics = (amount_metric(table.removeprefix("amounts.")).name,)
    elif table == "outcome":
        of_outcomes = (metric.name for metric in (METRICS | spec.metrics).values() if metric.needs_outcomes)
        metrics = (*of_outcomes, "calibration")
    elif table == "score" and settings.decision.threshold is None:
        metrics = (*(metric.name for metric in METRICS.values() if metric.of_score), "calibration")
        if settings.recommendation and settings.recommendation.threshold is not None:
            metrics += tuple(metric.name for metric in spec.metrics.values() if metric.on_advice)
    attributes: list[str | None] = [None if warning.kind == WarningKind.TOTALS_AS_GROUP else warning.attribute]
    if entry.of == "people" and not warning.attribute:
        attributes = [*settings.registry_attributes]
    return tuple(
        Doubt(warning.kind.value, metrics, attribute, warning.setting, warning.since, bool(warning.since))
        for attribute in attributes
    )


def _withheld(doubts: tuple[Doubt, ...]) -> str:
    doubt, subjects = doubts[0], [doubt.attribute for doubt in doubts if doubt.attribute]
    if doubt.metrics:
        subjects = [doubt.metrics[0].partition(":")[2] or ("outcomes" if "ppv" in doubt.metrics else "the score")]
    on = f" on {', '.join(subjects)}" if subjects else ""
    return f"no verdict{on} from {doubt.since} on is within" if doubt.since else f"no verdict{on} is firm"
