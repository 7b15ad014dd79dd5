"""Judge a period's gaps by page one's rule, on the counts as they are published. Nothing is hidden yet."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cache, partial

import polars as pl

from equita.pipeline.core.conclude.cuts import cut_days
from equita.pipeline.core.conclude.periods import choose_period, outcome_period, spans_ending_with, without_first_month
from equita.pipeline.core.conclude.search import Search
from equita.pipeline.core.conclude.spans import Spans
from equita.pipeline.core.conclude.tipping import tippings
from equita.pipeline.core.measure.summed_periods import PeriodCells, with_periods
from equita.schemas.core_errors import no_decisions
from equita.schemas.findings.conclusion import PageGaps, PageVerdict
from equita.schemas.findings.ranked import Finding
from equita.schemas.periods import Period
from equita.schemas.projections import as_counted
from equita.schemas.spec import Spec
from equita.schemas.views.view import Tables
from equita.schemas.vocabulary import Metric, Verdict


@dataclass(frozen=True)
class Judged:
    tables: Tables  # as counted, with the rows of the periods below
    spec: Spec
    as_of: date
    period: Period
    mature: Period  # the one whose outcomes are judged
    spans_of: Callable[[Metric], Spans]
    cells_of: Callable[[Period], PeriodCells]
    gaps: PageGaps
    pockets: pl.DataFrame  # rows of `gap_breakdown`


def conclude(
    published: Tables,
    spec: Spec,
    period: Period | None,
    as_of: date,
    with_tippings: bool = True,
    not_again: Collection[Period] = (),
) -> Judged:
    """With no `period`, the last complete quarter that holds cases, or else the whole log.

    The outcomes of an earlier period that may `not_again` be shown are judged without its first month.
    """
    tables = as_counted(published, spec)
    if (counts := tables["group_counts"]).is_empty():
        raise no_decisions(as_of)
    period = choose_period(period, counts, as_of)
    mature = outcome_period(period, counts)
    if mature != period and mature in not_again:
        mature = without_first_month(mature, counts) or period
    cells_of = cache(partial(PeriodCells, tables, spec=spec))
    spans = {own: Spans(spans_ending_with(own, counts, cut_days(tables)), cells_of, spec) for own in {period, mature}}
    tables = with_periods(tables, (period, mature), spec)
    search = Search(tables, {False: spans[period], True: spans[mature]}, spec, as_of)
    verdicts = tuple(
        replace(verdict, tippings=tippings(verdict, spans[mature]))
        if with_tippings and verdict.parity in spec.headline
        else verdict
        for verdict in search.verdicts()
    )
    drifts = tuple(search.drifts())
    gaps = PageGaps(
        tuple(_beside(drifts, verdict) for verdict in verdicts), (*drifts, *search.pockets()), search.withdrawals()
    )
    return Judged(tables, spec, as_of, period, mature, search.spans_of, cells_of, gaps, search.pockets_alone())


def _beside(drifts: Sequence[Finding], verdict: PageVerdict) -> PageVerdict:
    """Beyond, if a drift in one of its metrics is a finding: the page could not call that inconclusive."""
    parity = verdict.parity
    own = {(verdict.attribute, metric.name, parity.compare) for metric in parity.metrics}
    drifting = ((drift.attribute, drift.metric, drift.compare or "all") for drift in drifts)
    if verdict.verdict == Verdict.BEYOND or own.isdisjoint(drifting):
        return verdict
    return PageVerdict(parity, verdict.attribute, Verdict.BEYOND)
