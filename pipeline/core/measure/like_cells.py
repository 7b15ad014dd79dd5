"""Turn `like_sums` into cells that `compare` reads: each group's, once for every group that it is made like.

Such a cell has the group's own cases, with the total and the spread that give its value and its variance between like
cases. METRIC.alike is the effective number of them that could be compared, and `level` is the other group.
"""

import polars as pl

from equita.pipeline.core.measure.count_arrays import person_column
from equita.schemas.like_cases import robustness_value
from equita.schemas.spec import Spec
from equita.schemas.views.like_cases import PAIR_KEY
from equita.schemas.views.view import GROUP_KEY, KEY, WINDOW
from equita.schemas.vocabulary import Metric

_c = pl.col
# No fit follows every rule exactly. This share of what the factors explain counts as one more standard error.
_MISFIT = 0.02
_SIDE = [name for name in PAIR_KEY if name not in WINDOW]
_FIGURES = ("value", "variance", "effective", "coverage", "robustness", "drawn")


def with_returns_across(summed: pl.DataFrame, enclosing: pl.DataFrame) -> pl.DataFrame:
    """The sums of several windows, across which people come back as much as in a window that encloses them."""
    shares = enclosing.select(*_SIDE, across=(_c("excess") / _c("variance")).fill_nan(0))
    rows = summed.join(shares, _SIDE, "left", maintain_order="left")
    return rows.with_columns(excess=pl.max_horizontal("excess", _c("across") * _c("variance"))).drop("across")


def with_absent(groups: pl.DataFrame, sums: pl.DataFrame) -> pl.DataFrame:
    """The groups' cells, with `absent`: 1 in a window some of whose cases have no row."""
    lacking = sums.filter(_c("absent") > 0).select(KEY).unique().with_columns(absent=1)
    rows = groups.join(lacking, KEY, "left", nulls_equal=True, maintain_order="left")
    return rows.with_columns(_c("absent").fill_null(0))


def like_cells(groups: pl.DataFrame, sums: pl.DataFrame, spec: Spec) -> pl.DataFrame:
    """`groups` are the whole groups' cells, and have been through `with_absent`."""
    figures, key = _figures(sums).rename({"other": "level"}), [*GROUP_KEY, "level"]
    pairs = figures.select(key).unique().sort(key)
    cells = groups.filter(absent=0).join(pairs, GROUP_KEY, nulls_equal=True, maintain_order="left_right")
    for metric in (metric for metric in spec.like_metrics if metric.denominator[0] in cells):
        own = figures.filter(metric=metric.name).select(*key, *_FIGURES)
        cells = cells.join(own, key, "left", nulls_equal=True, maintain_order="left")
        cells = cells.with_columns(**_columns(metric, cells.columns)).drop(_FIGURES)
    return cells


def _figures(sums: pl.DataFrame) -> pl.DataFrame:
    """Each side's `_FIGURES`. Its value is its mean residual from the factors, on top of what they give both sides."""

    def both(name: str) -> pl.Expr:
        return _c(name) + _c(f"{name}_other")

    def apart(name: str, over: str) -> pl.Expr:
        return _c(name) / _c(over) - _c(f"{name}_other") / _c(f"{over}_other")

    own = sums.filter(_c("weight") > 0)
    rows = own.join(
        own.with_columns(group_name="other", other="group_name"), PAIR_KEY, nulls_equal=True, suffix="_other"
    )
    gap = apart("weighted_total", "weight") - apart("weighted_expected", "weight")
    overlap, if_alike = (_c(name) * _c(f"{name}_other") / both(name) for name in ("weight", "cases"))
    return rows.select(
        *PAIR_KEY,
        value=(_c("weighted_total") - _c("weighted_expected")) / _c("weight")
        + both("weighted_expected") / both("weight"),
        variance=(_c("variance") + _c("excess")) / _c("weight") ** 2
        + (_MISFIT * (apart("total", "cases") - gap)) ** 2 / 2,
        effective=_c("weight") ** 2 / _c("weight_squares"),
        coverage=(2 * overlap / if_alike).clip(upper_bound=1),
        robustness=robustness_value((2 * overlap * gap**2 / both("residual_squares")).fill_nan(0).sqrt()).fill_nan(1),
        drawn=both("sampled") / both("cases"),
    )


def _columns(metric: Metric, present: list[str]) -> dict[str, pl.Expr]:
    (total,), (cases,) = metric.numerator, map(_c, metric.denominator)
    value, variance, effective = _c("value"), _c("variance"), _c("effective")
    people, pairs = (person_column(metric, figure) for figure in ("people", "pairs"))
    if metric.squares:
        columns = {
            metric.squares: cases * (value**2 + variance * (cases - 1)),
            person_column(metric, "excess"): pl.lit(0.0),
        }
    else:  # where all cases get one answer, the weights alone say how much they are worth
        value = value.clip(0, 1)
        design_effect = cases * (variance + 1 / effective**2) / (value * (1 - value) + 1 / effective)
        columns = {person_column(metric, "excess"): (design_effect - 1) * cases}
    columns |= {
        total: value * cases,
        people: pl.min_horizontal(effective.fill_null(0), people if people in present else cases),
        pairs: _c(pairs) if pairs in present else pl.lit(0.0),
        person_column(metric, "alike"): _c("coverage") * cases,
        **{person_column(metric, name): _c(name) for name in ("robustness", "drawn")},
    }
    return {name: column.fill_null(0) for name, column in columns.items()}
