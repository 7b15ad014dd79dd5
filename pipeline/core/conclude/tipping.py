"""How unequal the recording of outcomes would have to be to change one of page one's verdicts."""

from equita.pipeline.core.conclude.spans import Spans
from equita.pipeline.core.measure.judging import judge_windows
from equita.pipeline.core.measure.other_outcomes import OtherOutcomes
from equita.pipeline.core.measure.tipping import verdict_tipping_points, ways_to_miss
from equita.schemas.findings.conclusion import PageVerdict
from equita.schemas.views.measures import TIPPING_POINTS, TippingPoint
from equita.schemas.vocabulary import ALPHA, Reason, Verdict


def tippings(verdict: PageVerdict, spans: Spans) -> tuple[TippingPoint, ...]:
    """For each way to miss outcomes, the least loss that changes the verdict on the months that it is stated on.

    All groups are tried, as in the view `tipping_points`. Where that view's rule gives those months another verdict
    than the page's, the deciding pair is tried alone.
    """
    if not ((finding := verdict.finding) and verdict.parity.needs_outcomes) or verdict.reason == Reason.DOUBTFUL_DATA:
        return ()
    tried = []
    for only, alpha in (
        ((), ALPHA),
        ((finding.group, finding.reference), finding.alpha * max(len(verdict.parity.metrics), 1)),
    ):
        comparison = spans.cells_of(finding.period).comparison(verdict.parity, verdict.attribute, alpha, only)
        judged = judge_windows(comparison, 1)
        if not isinstance(comparison, Reason) and judged["verdict"][0] != Verdict.NOT_ASSESSABLE:
            tried.append((OtherOutcomes(comparison, judged["incomplete"] == ""), judged))
    best = max(tried, key=lambda each: each[1]["verdict"][0] == verdict.verdict, default=None)
    if not (best and best[0].can_be_tried):
        return ()
    key = {"grain": finding.period.grain, "window_start": finding.period.start, "attribute": verdict.attribute}
    found = []
    for target in ways_to_miss(best[0]):
        columns = verdict_tipping_points(*best, target)[1]
        rows = (
            dict(zip(columns, values, strict=True))
            for values in zip(*(own.tolist() for own in columns.values()), strict=True)
        )
        table = {TIPPING_POINTS.name: TIPPING_POINTS.frame(row | key | {"metric": finding.metric} for row in rows)}
        found.append(max(TIPPING_POINTS.rows(table), key=lambda row: (row.detection or 0, not row.with_others)))
    return tuple(found)
