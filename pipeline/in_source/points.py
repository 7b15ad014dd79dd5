"""Fit the bands and the scale of a score that is no probability, as a full load would, with queries on the source."""

import polars as pl

from equita.pipeline.core.count.bands import SHORT_SCALE, Bands, fit_bands
from equita.pipeline.core.count.cells import Scale
from equita.pipeline.core.count.score_bins import FIRST_CASES, QUANTILES, scale_of
from equita.pipeline.in_source.plan import CountPlan


def bands_of(plan: CountPlan, cases: str) -> Bands:
    """`cases` is SQL for the rows that are cases and have a score."""
    query, weight = plan.query, plan.numbers.get("n", "1")
    extent = "min(scaled_score) AS lowest, max(scaled_score) AS highest, count(DISTINCT scaled_score) AS scores"
    least, most, distinct = query.fetch(f"SELECT {extent} FROM ({cases}) AS cases").row(0)

    def histogram(bands: Bands) -> pl.DataFrame:
        banded = f"SELECT {bands.lower_edge_sql()} AS band, {weight} AS n FROM ({cases}) AS cases"
        return query.fetch(f"SELECT band, CAST(sum(n) AS DOUBLE) AS n FROM ({banded}) AS banded GROUP BY band")

    return Bands() if distinct <= SHORT_SCALE else fit_bands(least, most, 0, histogram)


def first_scale(plan: CountPlan, cases: str, column: str) -> Scale | None:
    """Only the least, the greatest and the quartiles of the first cases' points arrive."""
    assert plan.decided
    query, day, weight = plan.query, plan.decided.since_epoch, f"CAST(sum({plan.numbers.get('n', '1')}) AS DOUBLE)"
    days = query.fetch(f"SELECT {day}, {weight} AS n FROM ({cases}) AS cases GROUP BY {day}").sort(day)
    if days.is_empty():
        return None
    last_day = days.filter(pl.col("n").cum_sum() - pl.col("n") < FIRST_CASES)[day][-1]
    first = (
        f"SELECT {column} AS points, {weight} AS n FROM ({cases}) AS cases WHERE {day} <= {last_day} GROUP BY {column}"
    )
    ranked = f"SELECT points, sum(n) OVER (ORDER BY points) AS upto, sum(n) OVER () AS total FROM ({first}) AS counted"
    lower = "min(CASE WHEN upto >= {0} * total THEN points END)"
    upper = "min(CASE WHEN upto > {0} * total OR upto = total THEN points END)"
    quantiles = (f"({lower} + {upper}) / 2 AS q{i}".format(share) for i, share in enumerate(QUANTILES))
    points = query.fetch(f"SELECT {', '.join(quantiles)} FROM ({ranked}) AS ranked").row(0)
    return scale_of(pl.DataFrame({"points": points, "n": 1.0}))
