"""The report's tables for `equita export`, with the names that the report prints beside each key."""

from collections.abc import Callable
from datetime import date
from functools import cache

import polars as pl

from equita.reports.html import report_names
from equita.reports.names import Names
from equita.schemas.findings.conclusion import Conclusion, conclusion_views
from equita.schemas.periods import SHORT_GRAINS, Period
from equita.schemas.report_data import ReportData
from equita.schemas.safe_figures import TREND_RATES
from equita.schemas.views.view import Tables

# Each column that names a group, and the column of its printed name.
_LABELS = {
    "group_name": "group_label",
    "reference": "reference_label",
    "group_high": "group_high_label",
    "group_low": "group_low_label",
}
_BIDI_ISOLATES = dict.fromkeys(range(0x2066, 0x206A))  # a cell needs none, and they would spoil a look-up


def labelled_tables(data: ReportData, conclusion: Conclusion, empty: Tables) -> Tables:
    """`about`, then every table by name. `empty` has those to list even when the report lacks them."""
    names = report_names(data)
    tables = (
        empty
        | data.tables
        | conclusion_views(conclusion)
        | {"pools": _pools(data), "trend_rates": data.trend[TREND_RATES.name]}
    )
    return {"about": _about(data)} | {name: _labelled(tables[name], names) for name in sorted(tables)}


def _about(data: ReportData) -> pl.DataFrame:
    settings = data.settings
    row = {
        "system": settings.system.name,
        "simulated": settings.system.simulated,
        "as_of": data.as_of,
        "decisions_period": data.decisions.period.name,
        "outcomes_period": data.outcomes.period.name,
        "hide_below": data.spec.hide_below,
        "version": data.version,
        "settings_sha256": settings.sha256,
        "counts_sha256": data.counts_sha256,
    }
    return pl.DataFrame([row])


def _pools(data: ReportData) -> pl.DataFrame:
    """A row for each hidden group, with no `member` for one whose name is withheld too."""
    rows = [
        (pool.attribute, pool.name, member, pool.metric, pool.shown)
        for pool in data.all_pools
        for member in (*pool.members, *[None] * pool.unnamed) or (None,)
    ]
    schema = dict.fromkeys(("attribute", "group_name", "member", "metric"), pl.String()) | {"shown": pl.Boolean()}
    return pl.DataFrame(rows, schema, orient="row")


def _labelled(table: pl.DataFrame, names: Names) -> pl.DataFrame:
    def add(label: str, word: Callable[..., str | None], *columns: str) -> None:
        if set(columns) <= set(table.columns):
            known = cache(lambda *key: (text := word(*key)) and text.translate(_BIDI_ISOLATES))
            labels = pl.Series(label, [known(*key) for key in table.select(columns).iter_rows()], pl.String)
            table.insert_column(table.get_column_index(columns[-1]) + 1, labels)

    table = table.clone()
    add("period", _period_name, "grain", "window_start")
    add("attribute_label", lambda attribute: attribute and names.attribute(attribute), "attribute")
    for column, label in _LABELS.items():
        add(label, lambda attribute, group: attribute and group and names.group(attribute, group), "attribute", column)
    add("member_label", lambda attribute, member: member and names.member(attribute, member), "attribute", "member")
    return table


def _period_name(grain: str, start: date | None) -> str:
    return str(start) if grain in SHORT_GRAINS else Period(grain, start).name
