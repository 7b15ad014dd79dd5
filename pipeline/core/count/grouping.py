"""Merge the spellings of each group and segment, and give the aggregates the names that are published."""

from dataclasses import dataclass

import polars as pl

from equita.pipeline.core.count.aggregation import Aggregates
from equita.pipeline.core.count.limits import MAX_CROSSED_GROUPS, MAX_GROUP_WINDOWS
from equita.pipeline.core.count.names import Parts, commonest_spellings, group_key, intersection_names
from equita.schemas.errors import UsageError


@dataclass(frozen=True)
class Grouping:
    """One published attribute. Its aggregates have a `group_name`, and segments in their commonest spelling."""

    aggregates: Aggregates
    names: dict[Parts, str]  # by the groups' keys
    parts: dict[Parts, Parts]  # the names of their parts
    sizes: dict[Parts, int]
    spellings: pl.DataFrame  # the attribute's columns as the log spells them, with their `group_name`
    segments: dict[str, str]  # each segment's name, by its spelling; a blank is ""

    def named(self, others: Aggregates) -> Aggregates:
        """The aggregates of some of the same cases, under the same names."""
        return _named(others, self.spellings, self.segments)


def name_groups(aggregates: Aggregates, attribute: str, columns: list[str]) -> Grouping:
    spelled = aggregates.cells.group_by(columns).agg(pl.col("n").sum())
    spellings = [commonest_spellings(spelled.select(column, "n").iter_rows()) for column in columns]
    keys = [tuple(map(group_key, row)) for row in spelled.select(columns).iter_rows()]
    sizes = dict.fromkeys(keys, 0)
    for key, cases in zip(keys, spelled["n"], strict=True):
        sizes[key] += cases
    sizes = {key: cases for key, cases in sizes.items() if cases}  # one whose cases are all under way is no group yet
    if len(sizes) > MAX_CROSSED_GROUPS:
        raise UsageError(
            f"The intersection {attribute} has {len(sizes):,} groups, and the limit is {MAX_CROSSED_GROUPS:,}. "
            "Cross fewer or coarser attributes in policy.intersections."
        )
    parts = {key: tuple(names[part] for names, part in zip(spellings, key, strict=True)) for key in sizes}
    joined = intersection_names(parts.values())
    names = {key: joined[parts[key]] for key in sizes}
    lookup = spelled.select(*columns, group_name=pl.Series(map(names.get, keys), dtype=pl.String))
    lookup = lookup.drop_nulls("group_name")
    segments = _segment_names(aggregates.cells)
    named = _named(aggregates, lookup, segments)
    if named.cells.select("bucket", "group_name").n_unique() > MAX_GROUP_WINDOWS:
        raise UsageError(
            f"The {len(sizes):,} groups of {attribute} fill more than {MAX_GROUP_WINDOWS:,} windows between them, "
            "which is the limit. Choose a longer windows.every, or fewer groups."
        )
    return Grouping(named, names, parts, sizes, lookup, segments)


def _named(aggregates: Aggregates, spellings: pl.DataFrame, segments: dict[str, str]) -> Aggregates:
    columns = spellings.drop("group_name").columns
    cells, bands = (frame.join(spellings, columns, nulls_equal=True) for frame in (aggregates.cells, aggregates.bands))
    return Aggregates(cells.with_columns(pl.col("segment").fill_null("").replace(segments)), bands)


def _segment_names(cells: pl.DataFrame) -> dict[str, str]:
    spelled = cells.group_by("segment").agg(pl.col("n").sum())
    names = commonest_spellings(spelled.iter_rows())
    return {spelling or "": names[group_key(spelling)] for spelling in spelled["segment"]}
