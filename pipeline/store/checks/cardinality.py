"""Refuse a file at the first batch that takes a column past its limit of distinct values, or of their length."""

import polars as pl

from equita.pipeline.core.count.limits import MAX_GROUPS, MAX_MODEL_VERSIONS, MAX_SEGMENTS
from equita.pipeline.store.db.row_tables import KINDS
from equita.pipeline.store.db.store import Store
from equita.schemas.errors import InputRefused
from equita.schemas.rows import row_columns
from equita.schemas.settings import Settings
from equita.schemas.spec import attribute_column, breakdown_column
from equita.schemas.text import fold

_MAX_NAME_CHARACTERS = 1_000  # typesetting a far longer one takes minutes


class CardinalityGuard:
    """Counts the distinct values, stored and new, of each attribute, and of the other columns that are counted by."""

    def __init__(self, store: Store, settings: Settings) -> None:
        tables = {column: kind for kind in KINDS for column in row_columns(settings, kind)}
        self._limits = {column: limit for column, limit in _limits(settings).items() if column in tables}
        self._seen = {
            column: {fold(value) for (value,) in store.rows(f"SELECT DISTINCT {column} FROM {tables[column]}") if value}
            for column in self._limits
        }

    def add(self, rows: pl.DataFrame, file: str) -> None:
        for column, (name, limit, remedy) in self._limits.items():
            seen = self._seen[column]
            for value in rows[column].unique().drop_nulls() if column in rows else ():
                if len(value) > _MAX_NAME_CHARACTERS:
                    raise InputRefused(
                        f"{file}: {name} has a value of {len(value):,} characters, and a name may have "
                        f"{_MAX_NAME_CHARACTERS:,}. Look for a quote left open or a pasted text, and mend that cell."
                    )
                seen.add(fold(value))
                if len(seen) > limit:
                    raise InputRefused(f"{file}: {name} takes the log past the limit of {limit:,} {remedy}.")


def without_long_names(rejected: pl.DataFrame) -> pl.DataFrame:
    """The bad rows with such names blanked, since they are counted by group too."""
    groups = pl.col("^attribute_.*$")
    return rejected.with_columns(pl.when(groups.str.len_chars() <= _MAX_NAME_CHARACTERS).then(groups))


def _limits(settings: Settings) -> dict[str, tuple[str, int, str]]:
    log = settings.log
    limits = {
        attribute_column(position): (
            f"the column {settings.attribute_sources[name]}",
            MAX_GROUPS,
            f"groups per attribute. If it is an id or free text, remove [attributes.{name}]; "
            "if it is a number, cut it into groups with bands, as in bands = [25, 45]",
        )
        for position, name in enumerate(settings.attributes)
    }
    if log.segment:
        remedy = "segments. Set log.segment to a column with fewer values"
        limits["segment"] = (f"the column {log.segment}", MAX_SEGMENTS, remedy)
    if log.model_version:
        remedy = "model versions. Set log.model_version to the column that names the model"
        limits["model_version"] = (f"the column {log.model_version}", MAX_MODEL_VERSIONS, remedy)
    for position, name in enumerate(log.breakdown):
        remedy = "values. Remove it from log.breakdown, or use a coarser column"
        limits[breakdown_column(position)] = (f"the column {name}", MAX_SEGMENTS, remedy)
    return limits
