"""Merge the spellings of each group and level, and give a split's sums the names that are published."""

from dataclasses import dataclass

import polars as pl

from equita.pipeline.core.count.limits import MAX_CROSSED_GROUPS, MAX_GROUP_WINDOWS
from equita.pipeline.core.count.names import Parts, commonest_spellings, group_key, intersection_names
from equita.schemas.core_errors import too_many_group_windows, too_many_groups
from equita.schemas.counts import Counts
from equita.schemas.spec import MODEL_VERSION


@dataclass(frozen=True)
class Grouping:
    """One published attribute."""

    names: dict[Parts, str]  # by the groups' keys
    parts: dict[Parts, Parts]  # the names of their parts
    sizes: dict[Parts, int]
    spellings: pl.DataFrame  # the attribute's columns as the log spells them, with their `group_name`

    def named(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.join(self.spellings, self.spellings.drop("group_name").columns, nulls_equal=True)


def name_groups(rows: pl.DataFrame, attribute: str, columns: list[str]) -> Grouping:
    spelled = rows.filter("published").group_by(columns).agg(pl.col("n").sum())
    spellings = [commonest_spellings(spelled.select(column, "n").iter_rows()) for column in columns]
    keys = [tuple(map(group_key, row)) for row in spelled.select(columns).iter_rows()]
    sizes = dict.fromkeys(keys, 0)
    for key, cases in zip(keys, spelled["n"], strict=True):
        sizes[key] += cases
    sizes = {key: cases for key, cases in sizes.items() if cases}  # one whose cases are all under way is no group yet
    if len(sizes) > MAX_CROSSED_GROUPS:
        raise too_many_groups(attribute, len(sizes), MAX_CROSSED_GROUPS)
    parts = {key: tuple(names[part] for names, part in zip(spellings, key, strict=True)) for key in sizes}
    joined = intersection_names(parts.values())
    names = {key: joined[parts[key]] for key in sizes}
    lookup = spelled.select(*columns, group_name=pl.Series(map(names.get, keys), dtype=pl.String))
    grouping = Grouping(names, parts, sizes, lookup.drop_nulls("group_name"))
    if grouping.named(rows.select("bucket", *columns)).select("bucket", "group_name").n_unique() > MAX_GROUP_WINDOWS:
        raise too_many_group_windows(attribute, len(sizes), MAX_GROUP_WINDOWS)
    return grouping


def level_names(rows: pl.DataFrame, column: str) -> dict[str, str]:
    """The name of each value of a column, by its spelling; a blank is "". A model version keeps its own."""
    spelled = rows.filter("published").group_by(column).agg(pl.col("n").sum())
    names = commonest_spellings(spelled.iter_rows())
    return {
        text or "": text if text and column == MODEL_VERSION else names[group_key(text)] for text in spelled[column]
    }


def group_names(counts: Counts, attribute: str) -> dict[tuple[str, ...], str]:
    """The published name of each of an attribute's groups, by the keys of its parts."""
    crossed = counts.intersection_parts.filter(attribute=attribute)
    if crossed.is_empty():
        return {(group_key(name),): name for name in counts.groups.filter(attribute=attribute)["group_name"]}
    return {
        tuple(map(group_key, parts)): name for name, parts in crossed.group_by("group_name").agg("part_group").rows()
    }
