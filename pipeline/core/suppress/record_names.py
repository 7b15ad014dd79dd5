"""Replace the rare names in the counts that a final record keeps, since a record outlasts every erasure."""

import polars as pl

from equita.pipeline.core.suppress.common_names import CommonNames, rare_values
from equita.pipeline.core.suppress.suppression import Suppression
from equita.schemas.counts import Counts
from equita.schemas.hiding import UNNAMED
from equita.schemas.spec import Spec
from equita.schemas.text import fold
from equita.schemas.views.view import Tables

# Each column that names a group, and the one with its attribute.
_GROUP_COLUMNS = dict.fromkeys(("group_name", "group_high", "group_low"), "attribute")
_GROUP_COLUMNS["part_group"] = "part_attribute"
_ORDER = ("grain", "window_start", "attribute", "group_name", "segment", "model_version")


def with_numbered_rare_names(published: Tables, spec: Spec) -> Tables:
    """The counts and verdicts, with a number in place of each rare name. No verdict depends on a name."""
    counts = Counts.from_tables(published)
    names = CommonNames.of(counts, spec)
    groups = [group for group in counts.groups.select("attribute", "group_name").rows() if not names.has(*group)]
    segments = counts.segment_counts.filter(grain="all", attribute=next(iter(spec.attributes)))
    values = {"model_version": names.rare_versions, "segment": rare_values(segments, "segment", counts, spec)}
    tables = counts.tables | {name: published[name] for name in ("criteria", "metric_verdicts")}
    if not (groups or any(values.values())):
        return tables
    taken = set(map(fold, counts.groups["group_name"]))
    free = [name for n in range(len(taken) + len(groups)) if (name := f"{UNNAMED} {n + 1}") not in taken]
    numbered = Suppression(dict(zip(groups, free, strict=False)))
    renamed = {column: numbered.name_in(column, attribute) for column, attribute in _GROUP_COLUMNS.items()}
    for column, rare in values.items():
        renamed[column] = pl.col(column).replace({name: f"{UNNAMED} {n}" for n, name in enumerate(rare, 1)})
    return {
        view: table.with_columns(**{column: name for column, name in renamed.items() if column in table}).sort(
            [column for column in _ORDER if column in table], maintain_order=True
        )
        for view, table in tables.items()
    }
