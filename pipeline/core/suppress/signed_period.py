"""A period of an earlier final report, as it was signed and as it is now, and what must therefore be restated.

Two versions that differ by a few people describe them: after an erasure, the one who asked for it.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from datetime import date
from functools import cache, cached_property
from math import inf, isclose
from typing import Any, NamedTuple

import polars as pl

from equita.pipeline.core.measure.summed_periods import with_periods
from equita.pipeline.core.suppress.common_names import CommonNames
from equita.pipeline.core.suppress.sizes import group_sizes
from equita.pipeline.core.suppress.suppression import GroupKey, Suppression
from equita.schemas.counts import Counts, rows_in_period
from equita.schemas.hiding import FEW_CASES, Restatement
from equita.schemas.periods import Period
from equita.schemas.person_sums import OF_WHOLE_GROUP
from equita.schemas.safe_figures import REGISTER
from equita.schemas.spec import Spec
from equita.schemas.text import fold
from equita.schemas.views import PUBLISHED
from equita.schemas.views.view import GROUP, WINDOW, Tables
from equita.schemas.vocabulary import POOLED, Metric, Reason

_COUNTS = ("n", "selected", "tp", "fp", "fn", "tn")
_ByGroup = dict[GroupKey, dict[str, Any]]


class _Version(NamedTuple):
    """The groups' counts, or one metric's sums, as they were signed or as they are now."""

    sizes: pl.DataFrame  # each group's, as `n`
    figures: _ByGroup  # those that may be restated, by name
    rows: _ByGroup  # those that they come from
    people: _ByGroup  # with log.person, the rows of `person_sums`


class SignedPeriod:
    def __init__(
        self, period: Period, signed: Tables, as_of: date | None, published: Tables, spec: Spec, was_altered: bool
    ) -> None:
        self.period, self._signed, self._published = period, signed, with_periods(published, [period], spec)
        self._as_of, self._spec, self._was_altered, self._few = as_of, spec, was_altered, cache(self._find_few)
        self._versions = cache(lambda metric: [self._version(own, metric) for own in (signed, self._published)])

    @property
    def register(self) -> Tables | None:
        """The incidents and decisions as the report showed them, if its record has them."""
        return {name: self._signed[name] for name in REGISTER} if REGISTER[0] in self._signed else None

    @property
    def changed_by_few(self) -> set[str]:
        """The attributes with a group whose counts may differ by under `hide_below` people.

        Their other groups go with it, since the total would give it away, and so do their intersections.
        """
        return self._few(None)

    @property
    def is_altered(self) -> bool:
        """Whether it may have changed by a few people since it was first signed. Any erasure could have done so."""
        return bool(self._was_altered or self._published["reconciliation"]["erased"].sum() or self.changed_by_few)

    @property
    def decisions_changed_by_few(self) -> bool:
        return bool(self._find_few(None, _COUNTS[:2]))

    @property
    def has_lost_a_few(self) -> bool:
        """Whether it has a few people less than when it was signed."""
        was, now = (own.sizes.select("attribute", pl.col("n").cast(pl.Float64)) for own in self._versions(None))
        lost = pl.concat([was, now.with_columns(-pl.col("n"))]).group_by("attribute").sum()
        return any(0 < n < self._spec.hide_below for n in lost["n"])

    def restatements(self, in_report: Suppression, names: CommonNames) -> Iterator[Restatement]:
        """The verdicts, then the groups' counts, then the sums of each watched metric that was signed."""
        yield from self._restated_verdicts()
        largest = self._signed["group_counts"].group_by(GROUP).agg(pl.max("n"))
        everywhere, by_metric = {*names.rare(largest.rows()), *in_report.shown_as}, dict[str | None, set[GroupKey]]()
        signed = set(self._rows(self._signed, "metric_verdicts")["metric"])
        for metric in (None, *(metric for metric in self._spec.watched if metric.name in signed)):
            # Not even a pool's figures are given: those of two different pools could be subtracted.
            sizes = [own.sizes for own in self._versions(metric)]
            hidden = everywhere.union(Suppression.plan(Counts.from_tables(self._published), sizes, self._spec).shown_as)
            if metric:
                by_metric[metric.name] = hidden = hidden | by_metric.get(metric.follows, set())
            yield from self._restated_figures(metric, hidden)

    def _restated_verdicts(self) -> Iterator[Restatement]:
        for view, key in (("criteria", ["criterion"]), ("metric_verdicts", ["metric", "compare"])):
            was, now = self._rows(self._signed, view), self._rows(self._published, view)
            now = now.filter(pl.col("reason").ne_missing(Reason.ROWS_NOT_AT_HAND.value))  # archiving corrects nothing
            both = now.filter(role="chosen").join(was, ["attribute", *key]).sort("attribute", key[0])
            for attribute, name, before, after in both.select("attribute", key[0], "verdict_right", "verdict").rows():
                if before != after and name not in self._to_come:
                    yield Restatement(self.period, attribute, None, name, before, after)

    def _restated_figures(self, metric: Metric | None, hidden: set[GroupKey]) -> Iterator[Restatement]:
        before, after = (own.figures for own in self._versions(metric))
        for group in sorted(before | after):
            for figure in before.get(group) or after[group]:
                was, now = (side.get(group, {}).get(figure, 0) for side in (before, after))
                # NULL is a yes or a no that a log of amounts alone lacks. No count falls by what was still to come.
                can_fall = metric and not metric.is_rate and figure.endswith((".mean", ".total"))
                if was is None or isclose(was, now) or (figure in self._to_come and (now > was or can_fall)):
                    continue
                if group[0] in self._few(metric):
                    yield Restatement(self.period, group[0], POOLED, FEW_CASES, None, None)
                elif group not in hidden:
                    yield Restatement(self.period, *group, figure, was, now)
                else:  # hidden groups are compared as sets of values, since a record keeps no rare name
                    old, new = (
                        sorted(row[figure] or 0 for of, row in side.items() if of in hidden and of[0] == group[0])
                        for side in (before, after)
                    )
                    if len(old) != len(new) or not all(map(isclose, old, new)):
                        yield Restatement(self.period, group[0], POOLED, figure, None, None)

    @cached_property
    def _to_come(self) -> set[str]:
        """The figures and verdicts that were bound to move: all if it was not over, or the immature outcomes'."""
        spec, last = self._spec, self._published["groups"]["last_day"].max()
        if self._as_of and isinstance(last, date) and self._as_of < min(last, self.period.end or last):
            sums = (f"{own.name}.{name}" for own in spec.watched for name in ("cases", "total", "squares", "mean"))
            return {*_COUNTS, *sums, *(parity.name for parity in spec.parities)}
        if self._rows(self._signed, "group_counts")["immature"].sum():
            return {*_COUNTS[2:], *(parity.name for parity in spec.parities if parity.needs_outcomes)}
        return set()

    def _find_few(self, metric: Metric | None, only: Sequence[str] = ()) -> set[str]:
        """`changed_by_few` for the figures of any metric, or `only` for some."""
        was, now = self._versions(metric)

        def people(group: GroupKey) -> float:
            old, new, cases = was.figures.get(group, {}), now.figures.get(group, {}), 0.0
            for name in only or {*old, *new}:
                if not isclose(before := old.get(name) or 0, after := new.get(name) or 0):
                    rows = was.rows.get(group), now.rows.get(group)
                    cases = max(cases, _fewest_corrections(*rows) if name.endswith(".mean") else abs(after - before))
            if not (sums := was.people.get(group)):
                return cases
            gone = sums["people"] - now.people.get(group, {"people": 0})["people"]
            return float(min(cases, gone) if gone > 0 else cases / (1 + sums["pairs"] / sums["cases"]))

        # A record keeps a number in place of a rare name, so such a group is known by its figures.
        lost, new = (
            Counter((group[0], *(value or 0 for value in own[group].values())) for group in own.keys() - other.keys())
            for own, other in ((was.figures, now.figures), (now.figures, was.figures))
        )
        groups = was.figures.keys() & now.figures.keys() if lost == new else was.figures.keys() | now.figures.keys()
        few = {group[0] for group in groups if 0 < people(group) < self._spec.hide_below}
        return {name for name, parts in self._spec.groupings.items() if few & {name, *parts}}

    def _rows(self, tables: Tables, view: str) -> pl.DataFrame:
        return rows_in_period(tables.get(view, PUBLISHED[view].frame()), self.period)

    def _version(self, tables: Tables, metric: Metric | None) -> _Version:
        """Under today's spelling, and for the attributes that both versions have."""
        spec, spelled = self._spec, {(of, fold(name)): name for of, name, *_ in self._published["groups"].rows()}
        names = self._rows(tables, "group_counts").select(GROUP).rows()
        respelled = Suppression({(of, name): spelled.get((of, fold(name)), name) for of, name in names})
        shared = list(set(self._rows(self._signed, "group_counts")["attribute"]) & set(spec.attributes))
        rows, people = (
            respelled.rename(self._rows(tables, view)).filter(pl.col("attribute").is_in(shared))
            for view in ("metric_counts" if metric else "group_counts", "person_sums")
        )
        columns = {name: pl.col(name) for name in (_COUNTS if spec.has_decision else _COUNTS[:1])}
        if metric:
            rows = rows.filter(pl.col("segment").is_null(), metric=metric.name).with_columns(n="cases")
            own = {"mean": pl.col("total") / pl.col("cases")} if metric.has_unit else {"total": pl.col("total")}
            own |= {"squares": pl.col("squares")} if metric.between else {}  # the number overridden
            columns = {f"{metric.name}.{name}": value for name, value in ({"cases": pl.col("cases")} | own).items()}
        sizes = group_sizes(rows, people, spec.hide_below, metric.name if metric else "selection_rate")
        parts = rows.select(*GROUP, **columns), rows, people.filter(OF_WHOLE_GROUP, metric="selection_rate")
        return _Version(sizes, *(part.rows_by_key(GROUP, named=True, unique=True) for part in parts))


def signed_periods(
    signed: Tables, published: Tables, spec: Spec, as_of: date | None = None, altered: Collection[str] = ()
) -> list[SignedPeriod]:
    """`signed`, `as_of` and `altered` are the last final record's, and `published` has the views as counted."""
    periods = (Period(*window) for window in signed["group_counts"].select(WINDOW).unique(maintain_order=True).rows())
    return [SignedPeriod(period, signed, as_of, published, spec, period.name in altered) for period in periods]


def restatement_table(restated: Sequence[Restatement]) -> pl.DataFrame:
    """The restatements as a frame of text, since a figure is a count or a verdict."""
    rows = [vars(entry) | {"period": entry.period.name} for entry in restated]
    return pl.DataFrame(rows, schema=dict.fromkeys(Restatement.__match_args__, pl.String), strict=False)


def _fewest_corrections(was: dict[str, Any] | None, now: dict[str, Any] | None) -> float:
    """The fewest that could have moved a mean so far, by the Cauchy-Schwarz inequality."""
    if not (was and now and was["cases"] == now["cases"]):
        return 1
    centre = was["total"] / was["cases"]
    spreads = (own["squares"] - 2 * centre * own["total"] + centre**2 * own["cases"] for own in (was, now))
    reach = sum(max(spread, 0) ** 0.5 for spread in spreads)
    return max(float((now["total"] - was["total"]) / (reach or inf)) ** 2, 1)
