"""Gather the checks of the data, and build the views `left_out` and `data_warnings` from them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import date

import polars as pl

from equita.pipeline.core.measure.left_out import left_out_shares
from equita.pipeline.progress import warn
from equita.pipeline.store.checks.data_warnings import StandingWarning, standing_warnings
from equita.pipeline.store.checks.doubts import JudgedWarning, judge_warnings
from equita.pipeline.store.checks.group_warnings import group_warnings, totals_among_levels
from equita.pipeline.store.checks.outcome_warnings import absent_outcome_warnings, stored_outcome_warnings
from equita.pipeline.store.checks.stored_numbers import stored_number_warnings
from equita.pipeline.store.count.group_totals import UncountedRows, totals_by_group
from equita.pipeline.store.count.left_out import left_out_rows, undecided_by_person
from equita.pipeline.store.count.registry_matches import few_matched_warnings, impossible_births
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.privacy.lost_outcomes import lost_outcome_warnings
from equita.schemas.counts import Counts
from equita.schemas.data_warnings import DataWarning, WarningKind
from equita.schemas.doubts import Doubt
from equita.schemas.settings import Settings
from equita.schemas.views.data_quality import DATA_WARNINGS, LEFT_OUT, LeftOutReason
from equita.schemas.views.view import Tables

_PRINTED_OF_A_KIND = 5


@dataclass(frozen=True)
class Checks:
    """What the checks of the data find in one run."""

    warnings: list[JudgedWarning]
    left_out: list[UncountedRows]

    @property
    def doubts(self) -> list[Doubt]:
        return list(dict.fromkeys(doubt for judged in self.warnings for doubt in judged.doubts))


def standing_checks(
    store: Store, settings: Settings, counts: Counts, as_of: date, breakdown_counts: pl.DataFrame | None = None
) -> Checks:
    """Run the checks, and print their warnings: on every run, until they are mended."""
    left_out = left_out_rows(store, settings, as_of)
    found = [*_future_warnings(left_out, settings), *group_warnings(counts, settings)]
    found += totals_among_levels(breakdown_counts, settings) if breakdown_counts is not None else ()
    few_matched, example = few_matched_warnings(store, settings, counts, as_of)
    found += [*few_matched, *impossible_births(store, settings), *absent_outcome_warnings(counts, settings)]
    if not settings.counts_in_source:  # there the rows are checked as they are counted
        found += [*stored_number_warnings(store, settings, as_of), *stored_outcome_warnings(store, settings, as_of)]
    standing = [*map(StandingWarning, found), *standing_warnings(store), *lost_outcome_warnings(store)]
    warnings = judge_warnings(standing, counts, settings)
    _print(warnings)
    if example:
        warn(example)
    return Checks(warnings, left_out)


def data_quality_views(store: Store, settings: Settings, counts: Counts, as_of: date, checks: Checks) -> Tables:
    totals = LEFT_OUT.frame(totals_by_group(store, settings, as_of, checks.left_out))
    people = undecided_by_person(store, settings, as_of) if LeftOutReason.UNDECIDED.value in totals["reason"] else {}
    return {
        LEFT_OUT.name: left_out_shares(totals, counts, settings.spec, people),
        DATA_WARNINGS.name: DATA_WARNINGS.frame(
            asdict(judged.warning) | {"kind": judged.warning.kind.value, "file": judged.file}
            for judged in checks.warnings
        ),
    }


def _future_warnings(left_out: Sequence[UncountedRows], settings: Settings) -> list[DataWarning]:
    rows = sum(entry.rows for entry in left_out if entry.reason == LeftOutReason.FUTURE)
    message = (
        f"rows dated in the future, and so left out: {rows:,}. Mend their dates, or check that log.time = "
        f'"{settings.log.time}" is the day of the decision and that log.time_format is right. Times in seconds from '
        "SAS or Stata come out ten years late: export those as dates."
    )
    return [DataWarning(WarningKind.FUTURE_DATES, message, rows, "log.time")] if rows else []


def _print(warnings: Sequence[JudgedWarning]) -> None:
    by_kind: dict[WarningKind, list[str]] = {}
    for file, warning, _ in warnings:
        by_kind.setdefault(warning.kind, []).append(f"{file}: {warning.message}" if file else warning.message)
    for kind, messages in by_kind.items():
        for message in messages[-_PRINTED_OF_A_KIND:]:  # those of the latest files
            warn(message)
        if (more := len(messages) - _PRINTED_OF_A_KIND) > 0:
            warn(f"the view {DATA_WARNINGS.name} has {more:,} more of the kind {kind}.")
