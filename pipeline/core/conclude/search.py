"""Look wherever a gap can hide, judge every pair of groups by page one's rule, and pick those that decide."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property
from itertools import product
from typing import Any

import polars as pl
from scipy.special import ndtri

from equita.pipeline.core.conclude.cuts import since_cuts
from equita.pipeline.core.conclude.rule import alpha_beyond, alpha_within, judge_pairs
from equita.pipeline.core.conclude.spans import LEVELS, Spans
from equita.pipeline.core.conclude.statement import outlook, stated, without_figures
from equita.pipeline.core.measure.assessability import band_rate, obstacle, verdict_obstacle
from equita.pipeline.core.measure.doubts import with_doubts
from equita.pipeline.core.measure.judging import judge
from equita.pipeline.core.measure.pairs import BANDS, CELLS_COMPARED, LIKE, SEGMENTS, Pairs
from equita.schemas.alerts import Kind, Status
from equita.schemas.findings.conclusion import PageVerdict
from equita.schemas.findings.ranked import Finding, Level, Rank
from equita.schemas.metrics import Parity
from equita.schemas.periods import Period
from equita.schemas.projections import amounts_within_segments
from equita.schemas.spec import Spec
from equita.schemas.views import measures
from equita.schemas.views.counts import INTERSECTION_PARTS
from equita.schemas.views.data_quality import LEFT_OUT
from equita.schemas.views.measures import CriterionVerdict
from equita.schemas.views.monitoring import ALERTS
from equita.schemas.views.view import Tables, View
from equita.schemas.views.whole_decision import METRIC_VERDICTS, MetricVerdict
from equita.schemas.vocabulary import ALPHA, BAND_RATE, CRITERIA, UNDECLARED, WORST_FIRST, Metric, Reason, Verdict

_c = pl.col
_BEYOND, _WITHIN = Verdict.BEYOND.value, Verdict.WITHIN.value
# In the period or in the longest span, each of these leaves a group out of every pair, and so rules out `within`.
_INCOMPLETE = (Reason.SMALL_GROUP_APART, Reason.GROUP_NOT_ASSESSABLE, Reason.OUTCOMES_HIDDEN, Reason.TOO_MANY_GROUPS)
_FEW_UNDECLARED = 0.02  # of an attribute's cases
_MAX_POCKETS = 60  # stated for each metric; the view gap_breakdown has them all
_Test = tuple[Metric, str | None]  # a metric, and the cells in which it is compared


class Search:
    """`spans` has those of the decisions under False, and of the outcomes under True."""

    def __init__(self, published: Tables, spans: Mapping[bool, Spans], spec: Spec, as_of: date) -> None:
        self._published, self._spans, self._spec, self._as_of = published, spans, spec, as_of
        self._headline = {test for parity in spec.headline for test in self._tests(parity)}
        searched = [*(spec.metrics[name] for name in spec.shown_metrics if spec.has_decision), *spec.watched]
        has_levels = bool(spec.dimensions or len(spec.attributes) > 1)
        tests = [test for parity in spec.parities for test in self._tests(parity)]
        tests += product(
            (metric for metric in searched if not obstacle(metric, spec)),
            [SEGMENTS] * spec.segmented + [LEVELS] * has_levels,
        )
        tests += product(spec.like_metrics, [LIKE])
        pairs = {test: self.spans_of(test[0]).pairs(*test) for test in dict.fromkeys(tests)}
        self._withdrawn = published["left_out"].filter(
            _c("verdict").is_in([_BEYOND, _WITHIN, Verdict.INCONCLUSIVE.value])
        )
        self._tried = {False: float(self._withdrawn.height), True: 0.0}
        for test, (_, possible) in pairs.items():
            self._tried[test in self._headline] += possible
        self._judged = {test: self._judge(*test, own) for test, (own, _) in pairs.items()}

    def spans_of(self, metric: Metric) -> Spans:
        return self._spans[metric.needs_outcomes or metric.name == BAND_RATE.name]

    def verdicts(self) -> Iterator[PageVerdict]:
        for parity, attribute in product(self._spec.parities, self._spec.groupings):
            yield self._verdict(parity, attribute)

    def pockets(self) -> Iterator[Finding]:
        """The gaps beyond within strata or in one level, while the pair's average is not, in that direction."""
        of_parities = {test for parity in self._spec.parities for test in self._tests(parity)}
        for (metric, where), rows in self._judged.items():
            if (metric, where) in of_parities or (rows := rows.filter(verdict=_BEYOND)).is_empty():
                continue
            averages = (
                self._judged.get((metric, own))
                for own in (None, SEGMENTS)
                if own != where and (own is None or metric.compare)
            )
            for average in (rows for rows in averages if rows is not None):
                pair = ["attribute", "group_name", "reference", "side"]
                rows = rows.join(average.filter(verdict=_BEYOND), pair, "anti", maintain_order="left")
            firmest = rows.sort("strength", descending=True, maintain_order=True).unique(
                ["attribute", "dimension", "level"], keep="first", maintain_order=True
            )
            places = set(firmest.select("attribute", "dimension", "level").rows())
            for row in firmest.head(_MAX_POCKETS).iter_rows(named=True):
                parts = self._spec.groupings[row["attribute"]]
                is_echo = parts[1:] and any((part, row["dimension"], row["level"]) in places for part in parts)
                if not is_echo:
                    yield self._finding(
                        row, metric, where, kind="pocket", topic=metric.name if metric.is_watched else "pocket"
                    )

    def drifts(self) -> Iterator[Finding]:
        """The gaps under an open loop or drift alert that had begun by the period's end, if beyond in the period.

        The monitor has an error rate of its own, so the views' 5% is enough.
        """
        end = self._spans[False].periods[0].end
        for alert in ALERTS.rows(self._published, status=Status.OPEN, unloaded_file=None):
            metric, began = self._spec.metrics.get(alert.metric or ""), alert.started_in or alert.raised_in
            if (
                alert.kind not in (Kind.FEEDBACK_LOOP, Kind.DRIFT)
                or not metric
                or (end and began and began > end)
                or alert.compare != metric.compare
            ):
                continue
            where, period = SEGMENTS if metric.compare == "within_segments" else None, self.spans_of(metric).periods[0]
            series = {name: getattr(alert, name) for name in ("attribute", "group_name", "reference", "metric")}
            view: View[Any] = measures.ADJUSTED_GAPS if where else measures.GAPS
            judged = {view.name: amounts_within_segments(self._published, self._spec)} if where else self._published
            if view.row(judged, grain=period.grain, window_start=period.start, **series, verdict=_BEYOND):
                row = series | {
                    "span": 0,
                    "verdict": _BEYOND,
                    "alpha": ALPHA / max(self._groups(metric)[str(alert.attribute)] - 1, 1),
                }
                criterion = next(
                    (
                        parity.name
                        for parity in self._chosen_first
                        if metric in parity.metrics and not metric.is_watched
                    ),
                    None,
                )
                kind = metric.finding_kind or ("loop" if alert.kind == Kind.FEEDBACK_LOOP else "drift")
                finding = self._finding(
                    row, metric, where, kind=kind, rank=Rank.DRIFTING, criterion=criterion, alert=alert
                )
                yield self._among_declared(finding, [(metric, where)], stands=True)

    def withdrawals(self) -> frozenset[tuple[str, str]]:
        """Those of `left_out` that stay beyond when their intervals are widened to the page's level."""
        found = set()
        for row in LEFT_OUT.rows({LEFT_OUT.name: self._withdrawn}, verdict=_BEYOND):
            assert row.gap is not None and row.ci_low is not None and row.ci_high is not None
            own = ALPHA / self._withdrawn.filter(attribute=row.attribute).height
            margin = min(abs(row.gap) - abs(end) for end in (row.ci_low, row.ci_high) if abs(end) <= abs(row.gap))
            if abs(row.gap) - margin * ndtri(self._strict(False, 1) / 2) / ndtri(own / 2) > self._spec.tolerance_of(
                row.attribute
            ):
                found.add((row.attribute, row.group_name))
        return frozenset(found)

    @cached_property
    def _chosen_first(self) -> list[Parity]:
        return sorted(self._spec.parities, key=lambda parity: not parity.chosen)

    def _tests(self, parity: Parity) -> list[_Test]:
        spec = self._spec
        if parity.metrics:
            where = CELLS_COMPARED.get(parity.compare)
            return [
                (spec.metrics[metric.name], where) for metric in parity.metrics if not verdict_obstacle(metric, spec)
            ]
        return [(band_rate(spec), BANDS)] if spec.score and spec.outcome else []

    def _strict(self, is_headline: bool, spans: int) -> float:
        return alpha_beyond(self._tried[is_headline], sum(map(bool, self._tried.values())) or 1, spans)

    def _groups(self, metric: Metric) -> dict[str, int]:
        spans = self.spans_of(metric)
        return dict(spans.cells_of(spans.periods[0]).counts.group_counts.group_by("attribute").len().rows())

    def _judge(self, metric: Metric, where: str | None, pairs: Pairs) -> pl.DataFrame:
        spans = self.spans_of(metric)
        strict = self._strict((metric, where) in self._headline, len(spans.periods))
        allowed = since_cuts(metric, pairs.keys, spans.periods, self._published, self._spec)
        rows = judge_pairs(metric, pairs, strict, self._groups(metric), allowed)
        rows = rows.with_columns(metric=pl.lit("calibration" if where == BANDS else metric.name))
        crossed = [pair for parts in self._spec.groupings.values() if len(parts) == 2 for pair in (parts, parts[::-1])]
        for attribute, dimension in crossed:  # a declared intersection is judged as such
            rows = rows.filter(~((_c("attribute") == attribute) & _c("dimension").eq_missing(dimension)))
        for at, span in enumerate(spans.periods):  # a doubt on the period itself holds for every span
            counts = spans.cells_of(span).counts
            if counts.doubts.height or counts.registry_matches["too_few"].any():
                rows = rows.with_columns(grain=pl.lit(span.grain), window_start=pl.lit(span.start, pl.Date))
                covered = (_c("span") == at) | (at == 0)
                rows = pl.concat([with_doubts(rows.filter(covered), counts, self._spec), rows.filter(~covered)])
        return rows

    def _verdict(self, parity: Parity, attribute: str) -> PageVerdict:
        spec, spans, tests = self._spec, self._spans[parity.needs_outcomes], self._tests(parity)
        own = period_row(self._published, spans.periods[0], parity, attribute)
        # The views' own verdict on the longest span says which groups no pair holds.
        longest = judge(spans.cells_of(spans.periods[-1]).comparison(parity, attribute))
        if Reason.ROWS_NOT_AT_HAND in (longest.reason, longest.incomplete):  # the period's own rows may be
            longest = judge(spans.cells_of(spans.periods[0]).comparison(parity, attribute))
        found = PageVerdict(parity, attribute, Verdict.NOT_ASSESSABLE, longest.reason)
        if not (deciding := self._deciding(tests, attribute)):
            return replace(found, reason=found.reason or Reason.TOO_FEW_CASES)
        unassessed = longest.groups_unassessed or 0
        if deciding[0]["reason"] == Reason.INTERVAL_TOO_WIDE and (few := self._few_undeclared(spans, tests, attribute)):
            deciding, unassessed = self._deciding(tests, attribute, few) or deciding, unassessed + 1
        row, (metric, where) = deciding
        rank, criterion = (
            Rank.CHOSEN if parity in spec.headline else Rank.OTHER,
            None if metric.is_watched else parity.name,
        )
        finding = self._finding(row, metric, where, rank=rank, criterion=criterion)
        verdict, reason = Verdict(row["verdict"]), row["reason"]
        lacking = [each.reason for each in (own, longest) if each and each.reason in _INCOMPLETE]
        lacking += [longest.incomplete] if longest.incomplete not in ("", Reason.QUARANTINED) else []
        if lacking and verdict != _BEYOND and (verdict == _WITHIN or lacking[0] == Reason.SMALL_GROUP_APART):
            verdict, reason = Verdict.INCONCLUSIVE, lacking[0]
        if verdict == Verdict.BEYOND or reason == Reason.INTERVAL_TOO_WIDE:
            finding = self._among_declared(finding, tests)
        ahead = None
        if reason == Reason.INTERVAL_TOO_WIDE and parity in spec.headline and not finding.declared:
            count = len(spans.periods)
            ahead = outlook(finding, spans.rows(finding), spec, self._strict(True, count), alpha_within(count))
        beyond_alone = verdict != Verdict.BEYOND and own is not None and own.verdict == _BEYOND
        return PageVerdict(parity, attribute, verdict, reason, finding, unassessed, beyond_alone, ahead)

    def _deciding(
        self, tests: Sequence[_Test], attribute: str, without: Collection[str] = ()
    ) -> tuple[dict[str, Any], _Test] | None:
        """The worst verdict's firmest pair; if beyond, on the error that harms the person where that one is."""

        def badness(row: dict[str, Any], test: _Test) -> tuple[int, bool, float]:
            is_harmful = row["verdict"] == _BEYOND and test[0].name == self._spec.harmful_error
            return -WORST_FIRST.index(row["verdict"]), is_harmful, row["strength"]

        rows = ((row, test) for test in tests for row in self._rows[test].get(attribute, ()))
        kept = (each for each in rows if each[0]["group_name"] not in without and each[0]["reference"] not in without)
        return max(kept, key=lambda each: badness(*each), default=None)

    @cached_property
    def _rows(self) -> dict[_Test, dict[str, list[dict[str, Any]]]]:
        return {
            test: rows.rows_by_key("attribute", named=True, include_key=True)
            for test, rows in self._judged.items()
            if test[1] != LEVELS
        }

    def _undeclared(self, attribute: str) -> set[str]:
        cells = INTERSECTION_PARTS.rows(self._published, attribute=attribute, part_group=UNDECLARED)
        return {UNDECLARED, *(cell.group_name for cell in cells)}

    def _few_undeclared(self, spans: Spans, tests: Sequence[_Test], attribute: str) -> set[str]:
        """The undeclared groups, if they are too few to hold up a verdict and differ measurably from no other."""
        names = self._undeclared(attribute)
        rows = [row for test in tests for row in self._rows[test].get(attribute, ())]
        own = [row for row in rows if names & {row["group_name"], row["reference"]}]
        share = _c("n").filter(_c("group_name").is_in(names)).sum() / pl.sum("n")
        shares = (
            spans.cells_of(span).of(None).filter(attribute=attribute).select(share).item() for span in spans.periods
        )
        stands_out = any(row["is_apart"] or row["reason"] not in (None, Reason.INTERVAL_TOO_WIDE) for row in own)
        return names if 0 < len(own) < len(rows) and not stands_out and max(shares) < _FEW_UNDECLARED else set()

    def _among_declared(self, finding: Finding, tests: Sequence[_Test], stands: bool = False) -> Finding:
        """Where the undeclared are in the pair: the declared groups' finding if its verdict is alike, else their gap.

        A finding that `stands` keeps its own pair either way.
        """
        if (undeclared := self._undeclared(finding.attribute)).isdisjoint((finding.group, finding.reference)):
            return finding
        deciding = self._deciding([test for test in tests if test in self._judged], finding.attribute, undeclared)
        if not deciding:
            nobody = replace(without_figures(finding), group=None, reference=None, verdict=Verdict.NOT_ASSESSABLE)
            return replace(finding, declared=nobody) if finding.verdict == Verdict.BEYOND else finding
        declared = self._finding(deciding[0], *deciding[1], rank=finding.rank, criterion=finding.criterion)
        if declared.verdict != finding.verdict:
            return replace(finding, declared=declared)
        return finding if stands else declared

    def _finding(self, row: Mapping[str, Any], metric: Metric, where: str | None, **fields: Any) -> Finding:
        spans = self.spans_of(metric)
        period = spans.periods[row["span"]]
        own: dict[str, Any] = {
            "kind": metric.finding_kind or "criterion",
            "rank": Rank.OTHER,
            "topic": metric.name if metric.is_watched else "decision",
        }
        finding = Finding(
            period=period,
            days=days_of(period, self._published["groups"], self._as_of),
            attribute=row["attribute"],
            verdict=Verdict(row["verdict"]),
            measure=metric,
            compare=next((way for way, own in CELLS_COMPARED.items() if own == where), metric.compare and "all"),
            level=Level(row["dimension"], row["level"]) if where == LEVELS else None,
            band=row["level"] if where == BANDS else None,
            group=row["group_name"],
            reference=row["reference"],
            alpha=row["alpha"],
            tolerance=metric.tolerance or self._spec.tolerance_of(row["attribute"]),
            **own | fields,
        )
        return stated(replace(finding, key=finding.identity.key), spans.rows(finding), self._spec)


def period_row(
    tables: Tables, period: Period, parity: Parity, attribute: str
) -> CriterionVerdict | MetricVerdict | None:
    """The parity's published verdict in the period."""
    key = {"grain": period.grain, "window_start": period.start, "attribute": attribute}
    if parity.name in CRITERIA:
        return measures.CRITERIA.row(tables, **key, criterion=parity.name)
    return METRIC_VERDICTS.row(tables, **key, metric=parity.name, compare=parity.compare)


def days_of(period: Period, groups: pl.DataFrame, as_of: date) -> tuple[date, date] | None:
    first, last = (
        (period.start, period.end) if period.start else groups.select(pl.min("first_day"), pl.max("last_day")).row(0)
    )
    return (first, min(last, as_of)) if first and last else None
