"""Give each group's share of rows that are no cases, and judge the gaps in the share left undecided."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from equita.pipeline.core.measure.compare import compare
from equita.pipeline.core.measure.count_arrays import with_columns
from equita.pipeline.core.measure.doubts import with_doubts
from equita.pipeline.core.measure.pairs import pair_up
from equita.schemas.counts import Counts
from equita.schemas.person_sums import excess, fewest_people
from equita.schemas.spec import Spec
from equita.schemas.text import fold
from equita.schemas.views.data_quality import LEFT_OUT, LeftOutReason
from equita.schemas.views.view import GROUP
from equita.schemas.vocabulary import ALPHA, Metric

_SUMS = ("cases", "total", "pairs", "excess", "people")
_UNDECIDED = Metric("undecided", ("undecided.cases",), ("undecided.total",))


class UndecidedByPerson(NamedTuple):
    """A group's columns of `person_sums`, for the share that is undecided among its cases, decided or not."""

    people: float
    cases: float
    total: float
    pairs: float
    pair_total: float
    pair_products: float


PeopleByGroup = Mapping[tuple[str, str], UndecidedByPerson]  # by attribute and folded name; empty without log.person


def left_out_shares(totals: pl.DataFrame, counts: Counts, spec: Spec, people: PeopleByGroup) -> pl.DataFrame:
    """The `left_out` view, from each group's `n` and `cases` by `reason`."""
    if totals.is_empty():
        return LEFT_OUT.frame()
    counted = counts.group_counts.filter(grain="all").select(*GROUP, counted="n")
    totals = totals.select(*GROUP, "reason", "n", "cases")
    is_undecided = pl.col("reason") == LeftOutReason.UNDECIDED.value
    rows = _with_shares(totals.filter(~is_undecided).join(counted, on=GROUP, how="left"))
    if (undecided := totals.filter(is_undecided)).height:
        # A group that never withdraws is compared too.
        every_group = undecided.join(counted, on=GROUP, how="full", coalesce=True)
        every_group = _with_shares(every_group.with_columns(reason=pl.lit(LeftOutReason.UNDECIDED.value)))
        rows = pl.concat(
            [rows, _with_gaps(_with_people(every_group, people), counts.references, spec)], how="diagonal_relaxed"
        )
    rows = LEFT_OUT.conform(pl.concat([LEFT_OUT.frame(), rows], how="diagonal_relaxed"))
    whole_log = {"grain": pl.lit("all"), "window_start": pl.lit(None, pl.Date), "metric": pl.lit(_UNDECIDED.name)}
    verdict = with_doubts(rows.select("attribute", "verdict", **whole_log), counts, spec)["verdict"]
    return rows.with_columns(verdict).sort("reason", *GROUP)


def _with_shares(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.with_columns(pl.col("n", "cases", "counted").fill_null(0))
    return rows.with_columns(total=pl.col("cases") + pl.col("counted")).with_columns(
        share=pl.col("cases") / pl.col("total")
    )


def _with_people(rows: pl.DataFrame, people: PeopleByGroup) -> pl.DataFrame:
    """Add the `people`, `pairs` and `excess`. Archived cases are taken to be of those who still have rows."""
    nobody = (None,) * len(UndecidedByPerson._fields)
    found = [people.get((attribute, fold(group)), nobody) for attribute, group in rows.select(GROUP).iter_rows()]
    sums = pl.DataFrame(found, dict.fromkeys(UndecidedByPerson._fields, pl.Float64), orient="row")
    sums = sums.with_columns(squares="total", with_archived=rows["total"].cast(pl.Float64))
    cases = pl.col("with_archived")
    pairs, widening = ((live * (cases / pl.col("cases")) ** 2).fill_null(0) for live in (pl.col("pairs"), excess()))
    fewest = pl.max_horizontal("people", fewest_people(cases, pairs)).fill_nan(0)
    return rows.hstack(sums.select(people=fewest, pairs=pairs, excess=widening))


def _with_gaps(rows: pl.DataFrame, references: dict[str, str], spec: Spec) -> pl.DataFrame:
    keys = rows.with_columns(reference=pl.Series(map(references.get, rows["attribute"]), dtype=pl.String))
    is_reference = pl.col("group_name").eq_missing(pl.col("reference"))
    cells = {f"{_UNDECIDED.name}.{name}": rows[name].fill_null(0).to_numpy().astype(float) for name in _SUMS}
    pairs = pair_up(keys.filter(~is_reference), rows, spec, cells=cells)
    alpha = ALPHA / pairs.keys.select(pl.len().over("attribute")).to_series().to_numpy()
    found = compare(_UNDECIDED, pairs._replace(rules=pairs.rules._replace(min_ratio=0)), alpha)
    gaps = dict(zip(("gap", "ci_low", "ci_high"), found.gap, strict=True))
    return pl.concat(
        [keys.filter(is_reference), with_columns(pairs.keys, **gaps, verdict=found.verdicts())], how="diagonal_relaxed"
    )
