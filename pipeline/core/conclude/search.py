"""Look wherever a gap can hide, judge every pair of groups by page one's rule, and pick those that decide."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property
from itertools import filterfalse, product
from typing import Any

import polars as pl
from scipy.special import ndtri

from equita.pipeline.core.conclude.cuts import since_cuts
from equita.pipeline.core.conclude.pockets import PAIR, PLACE, pockets_among
from equita.pipeline.core.conclude.rule import alpha_beyond, alpha_within, judge_pairs
from equita.pipeline.core.conclude.spans import LEVELS, Spans
from equita.pipeline.core.conclude.statement import outlook, stated, without_figures
from equita.pipeline.core.measure.assessability import band_rate, obstacle, verdict_obstacle
from equita.pipeline.core.measure.doubts import with_doubts
from equita.pipeline.core.measure.judging import Judgement, judge
from equita.pipeline.core.measure.pairs import BANDS, CELLS_COMPARED, LIKE, SEGMENTS, Pairs
from equita.schemas.alerts import Kind, Status
from equita.schemas.counts import rows_in_period
from equita.schemas.findings.conclusion import PageVerdict
from equita.schemas.findings.ranked import Finding, Level, Rank
from equita.schemas.metrics import Parity
from equita.schemas.periods import Period
from equita.schemas.projections import amounts_within_segments
from equita.schemas.spec import Spec
from equita.schemas.views import measures
from equita.schemas.views.counts import INTERSECTION_PARTS
from equita.schemas.views.decision_parts import METRIC_VERDICTS, MetricVerdict
from equita.schemas.views.measures import CriterionVerdict
from equita.schemas.views.monitoring import ALERTS
from equita.schemas.views.view import GROUP, Tables
from equita.schemas.vocabulary import ALPHA, BAND_RATE, CRITERIA, UNDECLARED, WORST_FIRST, Metric, Reason, Verdict

_c = pl.col
_BEYOND, _WITHIN = Verdict.BEYOND.value, Verdict.WITHIN.value
# In the period or in the longest span, each of these leaves a group out of every pair, and so rules out `within`.
_INCOMPLETE = (Reason.SMALL_GROUP_APART, Reason.GROUP_NOT_ASSESSABLE, Reason.OUTCOMES_HIDDEN, Reason.TOO_MANY_GROUPS)
_FEW_UNDECLARED = 0.02  # of an attribute's cases
_MAX_POCKETS = 60  # stated for each metric; the view gap_breakdown has them all
_Test = tuple[Metric, str | None]  # a metric, and the cells in which it is compared
_Row = CriterionVerdict | MetricVerdict
_Pair = dict[str, Any]  # a row of `judge_pairs`, with its `test` and any `declared`: empty if no two groups are


class Search:
    """`spans` has those of the decisions under False, and of the outcomes under True."""

    def __init__(self, published: Tables, spans: Mapping[bool, Spans], spec: Spec, as_of: date) -> None:
        self._published, self._spans, self._spec, self._as_of = published, spans, spec, as_of
        self._headline = {test for parity in spec.headline for test in self._tests(parity)}
        self._searched = [*(spec.metrics[name] for name in spec.shown_metrics if spec.has_decision), *spec.watched]
        parts = [SEGMENTS] * spec.segmented + [LEVELS] * bool(spec.dimensions or len(spec.attributes) > 1)
        tests = [test for parity in spec.parities for test in self._tests(parity)]
        tests += product((metric for metric in self._searched if not obstacle(metric, spec)), parts)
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
        """The firmest of each place: within strata, or in one level."""
        of_parities = {test for parity in self._spec.parities for test in self._tests(parity)}
        for (metric, where), rows in self._judged.items():
            if (metric, where) in of_parities or _BEYOND not in rows["verdict"]:
                continue
            ways = {None, SEGMENTS if metric.compare else None} - {where}
            averages = pl.concat(self._judged.get((metric, way), rows.clear()).select(PAIR) for way in ways)
            found = pockets_among(rows, averages, self._spec).sort("strength", descending=True, maintain_order=True)
            for row in found.unique(PLACE, keep="first", maintain_order=True).head(_MAX_POCKETS).to_dicts():
                topic = metric.name if metric.is_watched else "pocket"
                yield self._finding(row | {"test": (metric, where)}, kind="pocket", topic=topic)

    def pockets_alone(self) -> pl.DataFrame:
        """Those among the period's rows of `gap_breakdown`, each of which is judged alone."""

        def beyond(view: str) -> pl.DataFrame:
            rows = self._published[view].filter(verdict=_BEYOND).with_columns(side=_c("gap").sign())
            each = (rows_in_period(rows, self.spans_of(own).period).filter(metric=own.name) for own in self._searched)
            return pl.concat(each)

        return pockets_among(beyond("gap_breakdown"), beyond("gaps"), self._spec).drop("side")

    def drifts(self) -> Iterator[Finding]:
        """The gaps under an open loop or drift alert that had begun by the period's end, if beyond in the period.

        The monitor has an error rate of its own, so the views' 5% is enough.
        """
        end, parities = self._spans[False].period.end, sorted(self._spec.parities, key=lambda own: not own.chosen)
        for alert in ALERTS.rows(self._published, status=Status.OPEN, unloaded_file=None):
            metric, began = self._spec.metrics.get(alert.metric or ""), alert.started_in or alert.raised_in
            is_drift = alert.kind in (Kind.FEEDBACK_LOOP, Kind.DRIFT) and not (end and began and began > end)
            if not (is_drift and metric and alert.compare == metric.compare):
                continue
            where, period = CELLS_COMPARED.get(metric.compare), self.spans_of(metric).period
            series = {name: getattr(alert, name) for name in ("attribute", "group_name", "reference", "metric")}
            gaps = amounts_within_segments(self._published, self._spec) if where else self._published["gaps"]
            if rows_in_period(gaps, period).filter(**series, verdict=_BEYOND).height:
                alpha = ALPHA / max(self._groups(metric)[str(alert.attribute)] - 1, 1)
                pair: _Pair = series | {"test": (metric, where), "span": 0, "verdict": _BEYOND, "alpha": alpha}
                criterion = next((own.name for own in parities if metric in own.metrics and own.name in CRITERIA), None)
                kind = metric.finding_kind or ("loop" if alert.kind == Kind.FEEDBACK_LOOP else "drift")
                declared = self._among_declared(pair, self._pairs([pair["test"]], pair["attribute"])).get("declared")
                pair |= {"declared": declared}  # the alert's own pair is stated, whatever that of the others
                yield self._finding(pair, kind=kind, rank=Rank.DRIFTING, criterion=criterion, alert=alert)

    def withdrawals(self) -> frozenset[tuple[str, str]]:
        """Those of `left_out` that stay beyond when their intervals are widened to the page's own α."""
        found, strict = set(), ndtri(self._strict(False, 1) / 2)
        rows = self._withdrawn.with_columns(alpha=ALPHA / pl.len().over("attribute")).filter(verdict=_BEYOND)
        sizes = _c("gap").abs(), pl.min_horizontal(_c("ci_low", "ci_high").abs())
        for attribute, group, alpha, gap, least in rows.select(*GROUP, "alpha", *sizes).rows():
            if gap - (gap - least) * strict / ndtri(alpha / 2) > self._spec.tolerance_of(attribute):
                found.add((attribute, group))
        return frozenset(found)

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
        return dict(spans.cells_of(spans.period).counts.group_counts.group_by("attribute").len().rows())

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
        spec, spans = self._spec, self._spans[parity.needs_outcomes]
        own = _period_row(self._published, spans.period, parity, attribute)
        pairs = self._pairs(self._tests(parity), attribute)
        if not (worst := self._deciding(pairs)):
            reason = _on_all_groups(parity, attribute, spans, own).reason or Reason.TOO_FEW_CASES
            return PageVerdict(parity, attribute, Verdict.NOT_ASSESSABLE, reason)
        is_open = worst["verdict"] == _BEYOND or worst["reason"] == Reason.INTERVAL_TOO_WIDE
        pair, is_headline = self._among_declared(worst, pairs) if is_open else worst, parity in spec.headline
        verdict, reason = Verdict(pair["verdict"]), pair["reason"]
        unassessed = int(verdict != worst["verdict"])  # the few undeclared
        if verdict == _WITHIN or (verdict != _BEYOND and is_headline):  # no other reason is told
            whole = _on_all_groups(parity, attribute, spans, own, verdict == _WITHIN)
            unassessed += whole.groups_unassessed or 0
            lacking = [Reason(each.reason) for each in (own, whole) if each and each.reason in _INCOMPLETE]
            lacking += [Reason(whole.incomplete)] if whole.incomplete not in ("", Reason.QUARANTINED) else []
            if lacking and (verdict == _WITHIN or lacking[0] == Reason.SMALL_GROUP_APART):
                verdict, reason, pair = Verdict.INCONCLUSIVE, lacking[0], pair | {"declared": None}
        beyond_alone = verdict != _BEYOND and own is not None and own.verdict == _BEYOND
        found = PageVerdict(parity, attribute, verdict, reason, None, unassessed, beyond_alone)
        # The board is told of no other pair. The shares of yes stand in for a criterion with no verdict.
        if not (verdict == _BEYOND or is_headline or parity == spec.parities[0]):
            return found
        criterion, ahead, count = parity.name if parity.name in CRITERIA else None, None, len(spans.periods)
        finding = self._finding(pair, rank=Rank.CHOSEN if is_headline else Rank.OTHER, criterion=criterion)
        if reason == Reason.INTERVAL_TOO_WIDE and is_headline and not finding.declared:
            ahead = outlook(finding, spans.rows(finding), spec, self._strict(True, count), alpha_within(count))
        return replace(found, finding=finding, outlook=ahead)

    def _pairs(self, tests: Iterable[_Test], attribute: str) -> list[_Pair]:
        return [row | {"test": test} for test in tests for row in self._rows.get(test, {}).get(attribute, ())]

    @cached_property
    def _rows(self) -> dict[_Test, dict[str, list[_Pair]]]:
        averages = {test: rows for test, rows in self._judged.items() if test[1] != LEVELS}
        return {test: rows.rows_by_key("attribute", named=True, include_key=True) for test, rows in averages.items()}

    def _deciding(self, pairs: Iterable[_Pair]) -> _Pair | None:
        """The worst verdict's firmest pair; if beyond, on the error that harms the person where that one is."""

        def badness(pair: _Pair) -> tuple[int, bool, float]:
            is_harmful = pair["verdict"] == _BEYOND and pair["metric"] == self._spec.harmful_error
            return -WORST_FIRST.index(pair["verdict"]), is_harmful, pair["strength"]

        return max(pairs, key=badness, default=None)

    def _among_declared(self, pair: _Pair, pairs: Sequence[_Pair]) -> _Pair:
        """Where the undeclared are in it, the pair with the declared groups' own as `declared`, or theirs in its place.

        Theirs decides if its verdict is the same, or if the undeclared are too few to hold a verdict up and differ
        measurably from no other group.
        """
        cells = INTERSECTION_PARTS.rows(self._published, attribute=pair["attribute"], part_group=UNDECLARED)
        undeclared, is_beyond = {UNDECLARED, *(cell.group_name for cell in cells)}, pair["verdict"] == _BEYOND

        def is_declared(own: _Pair) -> bool:
            return undeclared.isdisjoint((own["group_name"], own["reference"]))

        if is_declared(pair):
            return pair
        if not (declared := self._deciding(filter(is_declared, pairs))):
            return pair | {"declared": {} if is_beyond else None}
        stands_out = is_beyond or any(
            own["is_apart"] or own["reason"] not in (None, Reason.INTERVAL_TOO_WIDE)
            for own in filterfalse(is_declared, pairs)
        )
        is_few = self.spans_of(pair["test"][0]).largest_share(pair["attribute"], undeclared) < _FEW_UNDECLARED
        is_same = declared["verdict"] == pair["verdict"]
        return declared if is_same or (is_few and not stands_out) else pair | {"declared": declared}

    def _finding(self, row: _Pair, **fields: Any) -> Finding:
        metric, where = row["test"]
        spans = self.spans_of(metric)
        period = spans.periods[row["span"]]
        own: dict[str, Any] = {
            "kind": metric.finding_kind or "criterion",
            "rank": Rank.OTHER,
            "topic": metric.name if metric.is_watched else "decision",
        }
        finding = Finding(
            period=period,
            days=_days_of(period, self._published["groups"], self._as_of),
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
        finding = stated(replace(finding, key=finding.identity.key), spans.rows(finding), self._spec)
        if declared := row.get("declared"):
            return replace(finding, declared=self._finding(declared, rank=finding.rank, criterion=finding.criterion))
        nobody = replace(without_figures(finding), group=None, reference=None, verdict=Verdict.NOT_ASSESSABLE)
        return finding if declared is None else replace(finding, declared=nobody)


def _on_all_groups(
    parity: Parity, attribute: str, spans: Spans, own: _Row | None, is_within: bool = False
) -> Judgement:
    """The views' own verdict on the longest span whose rows are at hand, which says what groups no pair holds.

    The period has it as its `own` row. That gives one reason only, so it vouches for `within` only if it is within.
    """
    for span in (spans.periods[-1], spans.period):
        if span == spans.period and own and (own.verdict == _WITHIN or not is_within):
            reason = Reason(own.reason) if own.reason else None
            return Judgement(Verdict(own.verdict), reason, groups_unassessed=own.groups_unassessed)
        found = judge(spans.cells_of(span).comparison(parity, attribute))
        if Reason.ROWS_NOT_AT_HAND not in (found.reason, found.incomplete):
            break
    return found


def _period_row(tables: Tables, period: Period, parity: Parity, attribute: str) -> _Row | None:
    """The parity's published verdict in the period."""
    key = {"grain": period.grain, "window_start": period.start, "attribute": attribute}
    if parity.name in CRITERIA:
        return measures.CRITERIA.row(tables, **key, criterion=parity.name)
    return METRIC_VERDICTS.row(tables, **key, metric=parity.name, compare=parity.compare)


def _days_of(period: Period, groups: pl.DataFrame, as_of: date) -> tuple[date, date] | None:
    first, last = (
        (period.start, period.end) if period.start else groups.select(pl.min("first_day"), pl.max("last_day")).row(0)
    )
    return (first, min(last, as_of)) if first and last else None
