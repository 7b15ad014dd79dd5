"""Cut an attribute's numbers into bands. Only the band is stored, so the numbers are checked here, file by file."""

from collections.abc import Iterator

import polars as pl

from equita.pipeline.read.number_check import misses_bands, number_warnings
from equita.pipeline.read.number_columns import CODES, PROFILE, NumberColumn, profile_of
from equita.pipeline.read.number_shapes import Bins
from equita.schemas.attribute import Attribute
from equita.schemas.data_warnings import DataWarning


class BandCutter:
    """Cuts one column, batch by batch, and keeps its profile."""

    def __init__(self, column: NumberColumn, attribute: Attribute) -> None:
        self._column, self._attribute = column, attribute
        self._profile = PROFILE.to_frame()

    def cut(self, values: pl.Series) -> pl.Series:
        first, *edges = self._attribute.bands
        band = sum(((values >= edge).cast(pl.UInt32) for edge in edges), values >= first)
        return pl.Series(self._attribute.band_names).gather(band.cast(pl.UInt32))

    def observe(self, values: pl.Series, rows: pl.Series) -> None:
        """Take note of `values`, each of which is in so many `rows`."""
        self._profile = pl.concat([self._profile, profile_of(values, rows)])

    @property
    def met_ambiguous(self) -> bool:
        """Whether a value could be a code or in another unit, which the column's other values settle."""
        bins, edges = Bins.of(self._profile), self._attribute.bands
        far = (bins.where(bins.low > edges[-1]), bins.where(bins.high < edges[0]))
        return bins.without(CODES).total < bins.total or any(misses_bands(end, edges) for end in far)

    def warnings(self) -> Iterator[DataWarning]:
        return number_warnings(self._column, self._profile)
