"""The sums of every split under the published names, and by window: all that the views of counts are made of."""

from collections import Counter
from collections.abc import Sequence
from functools import cache, cached_property

import polars as pl

from equita.pipeline.core.count import rollup
from equita.pipeline.core.count.aggregation import BAND, Split, aggregate
from equita.pipeline.core.count.bands import choose_bands
from equita.pipeline.core.count.cells import CaseRelations, grouping_columns, score_scale
from equita.pipeline.core.count.grouping import level_names, name_groups
from equita.pipeline.core.count.limits import MAX_FIGURES
from equita.pipeline.core.count.metric_counts import with_metric_sums
from equita.schemas.core_errors import too_many_figures
from equita.schemas.periods import REPORT_GRAINS, Grain
from equita.schemas.spec import MODEL_VERSION, SEGMENT, Spec
from equita.schemas.views.counts import MODEL_VERSIONS
from equita.schemas.views.view import WINDOW
from equita.schemas.vocabulary import is_by_level

MAX_PUBLISHED_CELLS = 30_000  # per dimension and grain; past it, the older windows are left out
_ALWAYS_PUBLISHED = 2  # the newest windows: the current one, and the last that is complete


class SplitSums:
    """Reads the cases once. A split's windows have `group_name`, and `level`: a name, or a band's scaled lower edge."""

    def __init__(self, relations: CaseRelations, spec: Spec) -> None:
        self.spec, self.bands = spec, choose_bands(relations, spec)
        splits = [Split(attribute) for attribute in spec.groupings]
        for attribute in spec.groupings:
            own = [*[BAND] * bool(spec.score), *[SEGMENT] * spec.segmented, *spec.dimensions_of(attribute).values()]
            splits += (Split(attribute, column) for column in dict.fromkeys(own))
        self._sums = aggregate(relations, spec, self.bands, [*splits, *[Split(None, MODEL_VERSION)] * spec.versioned])
        self.splits = [split for split in splits if split in self._sums]
        self.groupings = {
            name: name_groups(self._sums[Split(name)].rows, name, grouping_columns(spec, name))
            for name in spec.groupings
        }
        # By column but the band: each value's name, by its spelling.
        columns = {column: split for split in reversed(self.splits) for column in split.columns(spec) if column != BAND}
        self.names = {column: level_names(self._sums[split].rows, column) for column, split in columns.items()}
        self._every_window, self.newest = cache(self._find_every_window), cache(self._find_newest)
        self._check_figures()

    def has(self, state: pl.Expr) -> bool:
        return bool(self._sums[self.splits[0]].rows.select(state.any()).item())

    def grains(self, split: Split) -> tuple[Grain, ...]:
        return self._sums[split].grains if split in self._sums else ()

    def dimension(self, split: Split) -> str | None:
        """The name of the split's column, if it is one of the attribute's dimensions."""
        dimensions = self.spec.dimensions_of(split.attribute or "")
        return next((name for name, column in dimensions.items() if column == split.column), None)

    def windows(self, split: Split, live_only: bool = False) -> pl.DataFrame:
        """All that the views hold of it. With `live_only`, without the archived cases."""
        is_whole = split.column in (None, BAND, SEGMENT) or self.dimension(split) == self.spec.segment_name
        return self._every_window(split, live_only) if is_whole else self.newest(split, live_only)

    def _find_newest(self, split: Split, live_only: bool) -> pl.DataFrame:
        """Of a split's windows, those in which the levels of its column are published."""
        return self._every_window(split, live_only).join(self._newest[split.column], WINDOW, "semi", nulls_equal=True)

    def monitored(self, split: Split) -> pl.DataFrame:
        """At the grain of `spec.every` if it has that, and with no outcome that came after its horizon."""
        grains = self.grains(split)
        finest = self.spec.every if self.spec.every in grains else grains[-1]
        if self.has(~pl.col("published")) or finest not in REPORT_GRAINS:
            return self._by_window(split, pl.col("monitored"), [finest])
        return self._every_window(split, False).filter(grain=finest)

    def _check_figures(self) -> None:
        """Refuse a breakdown that would not fit in memory, before any of it is worked out."""
        spec, figures = self.spec, Counter[str]()
        by_level = sum(map(is_by_level, spec.metrics.values()))
        for split in (split for split in self.splits if split.column not in (None, BAND)):
            rows, name = self.windows(split), self.dimension(split) or str(spec.segment_name)
            summed = rows.height * (by_level if spec.names_people else len(spec.watched))
            figures[name] += max(summed, self.newest(split, False).height * by_level)
            if figures.total() > MAX_FIGURES:
                raise too_many_figures(figures.most_common(1)[0][0], MAX_FIGURES)

    def _find_every_window(self, split: Split, live_only: bool) -> pl.DataFrame:
        grains = [own for own in self.grains(split) if split.column in (None, BAND, SEGMENT) or own in REPORT_GRAINS]
        return self._by_window(split, pl.col("published") & ~(pl.col("archived") & live_only), grains)

    @cached_property
    def _newest(self) -> dict[str | None, pl.DataFrame]:
        fits = (pl.col("len").cum_sum() <= MAX_PUBLISHED_CELLS) | (pl.int_range(pl.len()) < _ALWAYS_PUBLISHED)
        newest: dict[str | None, pl.DataFrame] = {}
        for column in {split.column for split in self.splits} - {None, BAND}:
            own = (self._every_window(split, False).select(WINDOW) for split in self.splits if split.column == column)
            sizes = pl.concat(own).filter(pl.col("grain").is_in(REPORT_GRAINS)).group_by(WINDOW).len()
            newest[column] = sizes.sort("window_start", descending=True).filter(fits.over("grain")).select(WINDOW)
        return newest

    def model_versions(self) -> pl.DataFrame:
        if not self.spec.versioned:
            return MODEL_VERSIONS.frame()
        rows = self._sums[Split(None, MODEL_VERSION)].rows.filter("published", pl.col("n") > 0)
        summed = rollup.by_window(rows.drop_nulls(MODEL_VERSION), self.spec.grains, [MODEL_VERSION], 1)
        return MODEL_VERSIONS.conform(summed).sort(*WINDOW, MODEL_VERSION)

    def _by_window(self, split: Split, among: pl.Expr, grains: Sequence[Grain]) -> pl.DataFrame:
        assert split.attribute
        rows, key = self.groupings[split.attribute].named(self._sums[split].rows.filter(among)), ["group_name"]
        if split.column == BAND:
            rows, key = rows.rename({BAND: "level"}).drop_nulls("level"), [*key, "level"]
        elif split.column:
            level = pl.col(split.column).fill_null("").replace(self.names[split.column])
            rows, key = rows.with_columns(level=level), [*key, "level"]
        if not split.column:  # a case under way dates no group
            rows = rows.with_columns(pl.when(pl.col("n") > 0).then(pl.col(*rollup.DAYS)).name.keep())
        summed = rollup.by_window(rows, grains, key, score_scale(self.spec))
        summed = summed if split.column == BAND else with_metric_sums(summed, self.spec)
        return summed.with_columns(attribute=pl.lit(split.attribute))

    def band_edges(self) -> dict[str, pl.Expr]:
        """The columns score_low and score_high, from a band's `level`."""
        low, scale = pl.col("level"), score_scale(self.spec)
        return {
            "score_low": rollup.unscaled(low, scale),
            "score_high": rollup.unscaled(self.bands.upper_edge(low), scale),
        }
