"""Cut the scores into bands. All arithmetic is on scaled whole numbers, so that 0.3 opens the band of 0.3."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

import polars as pl

from equita.pipeline.core.count.cells import CaseRelations, scaled_score_sql, score_scale
from equita.schemas.spec import Spec

SHORT_SCALE = 50  # distinct values
_MAX_BANDS = 100
_TAIL = 0.005  # the share of cases at each end that may lie outside the narrow bands


@dataclass(frozen=True)
class Bands:
    """Bands of `width` from `low` to `high`, and one more on each side for outliers. Width 0: single values."""

    width: int = 0
    low: int = 0
    high: int = 0
    lowest: int = 0  # the outer edges of the outliers' bands
    highest: int = 0

    def lower_edge_sql(self, scaled: str = "scaled_score") -> str:
        """The lower edge of the band of `scaled`."""
        if not self.width:
            return scaled
        beyond = self.high if self.highest > self.high else self.high - self.width
        return f"""CASE WHEN {scaled} < {self.low} THEN {self.lowest} WHEN {scaled} >= {self.high} THEN {beyond}
                   ELSE {scaled} - ({scaled} - ({self.low})) % {self.width} END"""

    def upper_edge(self, lower_edge: pl.Expr) -> pl.Expr:
        if not self.width:
            return lower_edge
        outlier_edge = pl.when(lower_edge < self.low).then(self.low).when(lower_edge >= self.high).then(self.highest)
        return outlier_edge.otherwise(lower_edge + self.width)

    @property
    def unit(self) -> int:
        """The power of ten that divides this width and every wider round one."""
        return int(10 ** (len(str(self.width)) - 1)) if self.width else 0


def fixed_bands(spec: Spec) -> Bands | None:
    """The bands, unless they depend on the scores."""
    scale = score_scale(spec)
    if not spec.score:
        return Bands()
    return Bands(scale // 10, 0, scale, 0, scale) if spec.score.is_probability else None


def choose_bands(relations: CaseRelations, spec: Spec) -> Bands:
    """Tenths for probabilities, single values for a short scale, and else up to a hundred bands of a round width."""
    if bands := fixed_bands(spec):
        return bands
    if relations.source_cells:
        return Bands(**relations.source_cells.bands)
    live = relations.decisions.project(f"{scaled_score_sql(spec)} AS scaled_score, n")
    scores = live.union(relations.archived.project("scaled_score, n")).filter("scaled_score IS NOT NULL")
    unit = relations.archived_score_unit
    extent = "min(scaled_score), max(scaled_score), approx_count_distinct(scaled_score)"
    ((least, most, about),) = scores.aggregate(extent).fetchall()
    short = not unit and about <= 4 * SHORT_SCALE and len(scores.project("scaled_score").distinct()) <= SHORT_SCALE
    if least is None or short:
        return Bands()

    def histogram(bands: Bands) -> pl.DataFrame:
        cases: pl.DataFrame = scores.aggregate(f"{bands.lower_edge_sql()} AS band, sum(n)::DOUBLE AS n", "ALL").pl()
        return cases

    return fit_bands(least, most, unit, histogram)


def fit_bands(least: int, most: int, unit: int, histogram: Callable[[Bands], pl.DataFrame]) -> Bands:
    """Round bands for scaled scores from `least` to `most`. `histogram` gives the cases `n` of each `band`."""
    bands = _round_bands(least, most, unit, least, most)
    while True:  # one code such as 9999 must not squeeze every real score into a single band
        low, high = _central_range(histogram(bands), bands)
        narrower = _round_bands(low, high - 1, unit, least, most)
        if narrower.width * 4 > bands.width:
            return bands
        bands = narrower


def _round_bands(low: int, high: int, unit: int, least: int, most: int) -> Bands:
    widths = (digit * 10**power for power in count() for digit in (1, 2, 5))
    width = next(width for width in widths if width >= unit and high // width - low // width <= _MAX_BANDS)
    low, high, least, most = (edge - edge % width for edge in (low, high, least, most))
    return Bands(width, low, high + width, min(least, low), max(most, high) + width)


def _central_range(histogram: pl.DataFrame, bands: Bands) -> tuple[int, int]:
    """The edges between which all cases lie but the tails."""
    band = pl.col("band")
    share, upto = pl.col("n") / pl.col("n").sum(), pl.col("n").cum_sum() / pl.col("n").sum()
    central = histogram.sort(band).filter(upto > _TAIL, upto - share < 1 - _TAIL)
    low, high = central.select(band.min(), high=bands.upper_edge(band).max()).row(0)
    return low, high
