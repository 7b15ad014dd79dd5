"""A period of an earlier final report, as it was signed and as it is now.

Two versions that differ by a few people describe them: after an erasure, the one who asked for it.
"""

from collections import Counter
from collections.abc import Callable
from datetime import date
from functools import cache, cached_property
from math import inf, isclose
from typing import Any

import polars as pl

from equita.pipeline.core.measure.summed_periods import with_periods
from equita.pipeline.core.suppress.sizes import group_sizes
from equita.pipeline.core.suppress.suppression import GroupKey, Suppression
from equita.schemas.counts import rows_in_period
from equita.schemas.metrics import CHANGE
from equita.schemas.periods import Period
from equita.schemas.person_sums import OF_WHOLE_GROUP
from equita.schemas.safe_figures import REGISTER
from equita.schemas.spec import Spec
from equita.schemas.text import fold
from equita.schemas.views.counts import GROUP_COUNTS, METRIC_COUNTS, PERSON_SUMS
from equita.schemas.views.view import GROUP, WINDOW, Tables, View
from equita.schemas.vocabulary import Metric

_COUNTS = ("n", "selected", "tp", "fp", "fn", "tn")
_Figures = tuple[pl.DataFrame, dict[GroupKey, dict[str, Any]]]


def signed_periods(
    signed: Tables | None, published: Tables, spec: Spec, as_of: date | None = None
) -> list["SignedPeriod"]:
    """`signed` and `as_of` are the last final record's, and `published` has the views as they are counted."""
    if not signed:
        return []
    windows = signed["group_counts"].select(WINDOW).unique(maintain_order=True).rows()
    return [SignedPeriod(Period(*window), signed, as_of, published, spec) for window in windows]


class SignedPeriod:
    def __init__(self, period: Period, signed: Tables, as_of: date | None, published: Tables, spec: Spec) -> None:
        self.period, self.signed, self.published = period, signed, with_periods(published, [period], spec)
        self._versions = [_Version(own, period, signed, self.published, spec) for own in (signed, self.published)]
        self._as_of, self._spec, self.figures = as_of, spec, cache(self._figures)

    @property
    def register(self) -> Tables | None:
        """The incidents and decisions as the report showed them, if its record has them."""
        return {name: self.signed[name] for name in REGISTER} if REGISTER[0] in self.signed else None

    def is_restated(self, figure: str, was: float, now: float) -> bool:
        """Whether a count or a mean has changed otherwise than by what was still to come. No count falls by that."""
        can_fall = figure.endswith((".mean", f"{CHANGE.name}.total"))
        return not (isclose(was, now) or (figure in self.to_come and (now > was or can_fall)))

    @cached_property
    def to_come(self) -> set[str]:
        """The figures and verdicts that were bound to move: all if it was not over, or the immature outcomes'."""
        spec, last = self._spec, self.published["groups"]["last_day"].max()
        if self._as_of and isinstance(last, date) and self._as_of < min(last, self.period.end or last):
            sums = (
                f"{metric.name}.{name}" for metric in spec.watched for name in ("cases", "total", "squares", "mean")
            )
            return {*_COUNTS, *sums, *(parity.name for parity in spec.parities)}
        if rows_in_period(self.signed["group_counts"], self.period)["immature"].sum():
            return {*_COUNTS[2:], *(parity.name for parity in spec.parities if parity.needs_outcomes)}
        return set()

    @cached_property
    def metrics(self) -> list[Metric | None]:
        """None for the groups' counts, then the watched metrics that were signed."""
        judged = self.signed.get("metric_verdicts")
        names = set() if judged is None else set(rows_in_period(judged, self.period)["metric"])
        return [None, *(metric for metric in self._spec.watched if metric.name in names)]

    def changed_by_few(self, metric: Metric | None = None, counts: tuple[str, ...] = ()) -> set[str]:
        """The attributes with a group whose figures, or these `counts`, may differ by under `hide_below` people.

        Their other groups go with it, since the total would give it away, and so do their intersections.
        """

        (_, before), (_, after) = self.figures(metric)

        def cases(group: GroupKey) -> float:
            was, now = before.get(group, {}), after.get(group, {})
            pairs = {name: (was.get(name) or 0, now.get(name) or 0) for name in counts or {*was, *now}}
            changed = {name: abs(pair[0] - pair[1]) for name, pair in pairs.items() if not isclose(*pair)}
            return max(
                (
                    self._fewest_amounts(name, group) if name.endswith(".mean") else size
                    for name, size in changed.items()
                ),
                default=0,
            )

        few = self._few(metric, cases)
        return {name for name, parts in self._spec.groupings.items() if few & {name, *parts}}

    @property
    def has_lost_a_few(self) -> bool:
        """Whether it has a few people less than when it was signed."""
        (before, _), (after, _) = self.figures(None)
        lost = pl.concat(
            [before.select("attribute", "n"), after.select("attribute", -pl.col("n"))], how="vertical_relaxed"
        )
        return any(0 < n < self._spec.hide_below for _, n in lost.group_by("attribute").sum().rows())

    def _fewest_amounts(self, mean: str, group: GroupKey) -> float:
        """The fewest corrections that could have moved this mean so far, by the Cauchy-Schwarz inequality."""
        was, now = (version.sums(mean.removesuffix(".mean"), group) for version in self._versions)
        if not (was and now and was["cases"] == now["cases"]):
            return 1
        centre = was["total"] / was["cases"]
        spreads = (own["squares"] - 2 * centre * own["total"] + centre**2 * own["cases"] for own in (was, now))
        reach = sum(max(spread, 0) ** 0.5 for spread in spreads)
        return max(float((now["total"] - was["total"]) / (reach or inf)) ** 2, 1)

    def _few(self, metric: Metric | None, cases: Callable[[GroupKey], float]) -> set[str]:
        (_, before), (_, after) = self.figures(metric)
        then, now = (version.people for version in self._versions)

        def people(group: GroupKey) -> float:
            changed = cases(group)
            was, each = then.get(group, (0, 1))
            gone = was - now.get(group, (0, 1))[0]
            return min(changed, gone) if gone > 0 else changed / each

        # A record keeps a number in place of a rare name, so such a group is known by its figures.
        lost, new = (
            Counter((group[0], *(value or 0 for value in own[group].values())) for group in own.keys() - other.keys())
            for own, other in ((before, after), (after, before))
        )
        groups = before.keys() & after.keys() if lost == new else before.keys() | after.keys()
        return {group[0] for group in groups if 0 < people(group) < self._spec.hide_below}

    def _figures(self, metric: Metric | None) -> list[_Figures]:
        return [version.figures(metric) for version in self._versions]


class _Version:
    """A period's counts, as signed or as they are now, under today's spelling of the attributes that both have."""

    def __init__(self, tables: Tables, period: Period, signed: Tables, published: Tables, spec: Spec) -> None:
        spelled = {(attribute, fold(name)): name for attribute, name, *_ in published["groups"].rows()}
        names = rows_in_period(tables["group_counts"], period).select(GROUP).rows()
        respelled = Suppression(shown_as={(of, name): spelled.get((of, fold(name)), name) for of, name in names})
        shared = pl.col("attribute").is_in(
            list(set(rows_in_period(signed["group_counts"], period)["attribute"]) & set(spec.attributes))
        )
        views: tuple[View[Any], ...] = GROUP_COUNTS, METRIC_COUNTS, PERSON_SUMS
        own = (
            respelled.rename(rows_in_period(tables.get(view.name, view.frame()), period)).filter(shared)
            for view in views
        )
        (self._groups, self._sums, self._people), self._spec = own, spec

    @cached_property
    def people(self) -> dict[GroupKey, tuple[int, float]]:
        """With log.person: each group's people, and the cases of the person whom a case belongs to, on average."""
        rows = self._people.filter(OF_WHOLE_GROUP, metric="selection_rate")
        return {
            (of, name): (people, 1 + pairs / cases)
            for of, name, people, pairs, cases in rows.select(*GROUP, "people", "pairs", "cases").rows()
        }

    def sums(self, metric: str, group: GroupKey) -> dict[str, Any] | None:
        rows = self._sums.filter(pl.col("segment").is_null(), metric=metric, attribute=group[0], group_name=group[1])
        return next(rows.iter_rows(named=True), None)

    def figures(self, metric: Metric | None) -> _Figures:
        """Each group's size as `n`, and its figures by name."""
        spec = self._spec
        if not metric:
            rows, sizes = self._groups, group_sizes(self._groups, self._people, spec.hide_below)
            columns = {name: pl.col(name) for name in (_COUNTS if spec.has_decision else _COUNTS[:1])}
        else:
            rows = self._sums.filter(pl.col("segment").is_null(), metric=metric.name)
            people = self._people.filter(metric=metric.name).with_columns(metric=pl.lit("selection_rate"))
            sizes = group_sizes(rows.with_columns(n="cases"), people, spec.hide_below)
            own = {"mean": pl.col("total") / pl.col("cases")} if metric.unit == "amount" else {"total": pl.col("total")}
            own |= {"squares": pl.col("squares")} if metric.between else {}  # the number overridden
            columns = {f"{metric.name}.{name}": value for name, value in ({"cases": pl.col("cases")} | own).items()}
        return sizes, rows.select(*GROUP, **columns).rows_by_key(GROUP, named=True, unique=True)
