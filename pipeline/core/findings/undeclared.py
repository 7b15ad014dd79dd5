"""Judge a criterion again without the cases whose group is not declared."""

from dataclasses import replace

import polars as pl

from equita.pipeline.core.findings.verdicts import figures_of_criterion, find_verdict
from equita.pipeline.core.measure.people import with_people
from equita.pipeline.core.measure.verdict_tables import verdict_tables
from equita.schemas.counts import Counts
from equita.schemas.findings.common import CriterionResult
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.views.counts import INTERSECTION_PARTS
from equita.schemas.views.view import Tables
from equita.schemas.vocabulary import UNDECLARED


def among_declared(data: SafeFigures, attribute: str, criterion: str, *pair: str | None) -> CriterionResult | None:
    """The verdict on the declared groups alone; None if both of `pair` are declared, when it is not needed."""
    figures = figures_of_criterion(data, criterion)
    counts = declared_counts(figures.tables, attribute, *pair)
    if counts is None:
        return None
    criteria = verdict_tables(with_people(counts), data.spec)["criteria"]
    return find_verdict(data, attribute, criterion, replace(figures, tables=figures.tables | {"criteria": criteria}))


def declared_counts(tables: Tables, attribute: str, *pair: str | None) -> Counts | None:
    """The counts of the attribute's declared groups; None if both of `pair` are declared."""
    cells = INTERSECTION_PARTS.rows(tables, attribute=attribute, part_group=UNDECLARED)
    undeclared = {UNDECLARED, *(cell.group_name for cell in cells)}
    if undeclared.isdisjoint(pair):
        return None
    kept = (pl.col("attribute") == attribute) & ~pl.col("group_name").is_in(list(undeclared))
    return Counts.from_tables(tables).map_windows(lambda rows: rows.filter(kept) if "group_name" in rows else rows)
