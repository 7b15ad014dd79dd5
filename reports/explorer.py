"""Lay the safe figures out for the HTML's explorer: by attribute and metric, each group's value and gap by window."""

from collections.abc import Iterator
from datetime import date
from typing import Any

import polars as pl

from equita.reports.names import Names
from equita.reports.plots import Plots
from equita.schemas.findings.common import MAX_ROWS
from equita.schemas.periods import Period
from equita.schemas.projections import amounts_within_segments
from equita.schemas.safe_figures import TREND_RATES, SafeFigures
from equita.schemas.spec import Spec
from equita.schemas.views.view import GROUP_KEY, Tables
from equita.schemas.vocabulary import METRICS, Verdict

_c = pl.col
_FIGURES = ("value", "low", "high", "gap", "gap_low", "gap_high")
_SCHEMA = pl.Schema(
    {"window_start": pl.Date()}
    | dict.fromkeys(("attribute", "metric", "group_name", "reference", "verdict"), pl.String())
    | dict.fromkeys((*_FIGURES, "cases"), pl.Float64())
)
_GROUP_COLUMNS = ("group_name", "reference")
_GAP_INTERVAL = {"ci_low": "gap_low", "ci_high": "gap_high"}


def _flat(tables: Tables, spec: Spec) -> pl.DataFrame:
    """Each primary metric's values, beside the gaps of the comparison that the settings choose."""
    values = tables.get("group_metrics", tables.get(TREND_RATES.name, TREND_RATES.frame()))
    values = values.rename({"ci_low": "low", "ci_high": "high", "denominator": "cases"}, strict=False)
    gaps = tables["gaps"]
    if "adjusted_gaps" in tables:  # the trend has those among its gaps already
        within = _c("metric").is_in([metric.name for metric in spec.watched if metric.compare == "within_segments"])
        gaps = pl.concat([gaps.filter(~within), amounts_within_segments(tables, spec)], how="diagonal")
    rows = values.join(gaps.rename(_GAP_INTERVAL), [*GROUP_KEY, "metric"], "full", nulls_equal=True, coalesce=True)
    rows = rows.filter(_c("metric").is_in([metric.name for metric in spec.metrics.values() if metric.primary]))
    return pl.concat([_SCHEMA.to_frame(), rows], how="diagonal_relaxed").select(*_SCHEMA).cast(_SCHEMA)


class Explorer:
    """Templates call this as `explorer`. Its windows are numbered: first those of the trend, then `periods`."""

    def __init__(self, data: SafeFigures) -> None:
        self._spec = data.spec
        told = (*data.gaps.others, *(own.finding for own in data.gaps.verdicts if own.finding))
        self._in_findings = {(own.attribute, name) for own in told for name in (own.group, own.reference)}
        self.trend: dict[date, str] = dict(data.trend_windows.sort("window_start").rows())
        shown = (data.decisions, data.outcomes, data.previous_decisions, data.previous_outcomes)
        self.periods: list[Period] = list(dict.fromkeys(figures.period for figures in shown if figures))
        self._rows = pl.concat(self._windows(data)).filter(_c("value").is_not_null() | _c("gap").is_not_null())
        self.metrics = [name for name in data.spec.metrics if name in self._rows["metric"]]
        self.attributes = [name for name in data.spec.groupings if name in self._rows["attribute"]]

    def _windows(self, data: SafeFigures) -> Iterator[pl.DataFrame]:
        """The rows of every window. Whatever needs outcomes is left out of those that still await some."""
        on_outcomes = _c("metric").is_in([metric.name for metric in METRICS.values() if metric.needs_outcomes])
        numbered = data.trend_windows.sort("window_start").with_columns(window=pl.int_range(pl.len(), dtype=pl.Int64))
        over_time = _flat(data.trend, data.spec).join(numbered, "window_start")
        yield over_time.filter(~on_outcomes | (_c("state") == "mature")).drop("state")
        for wanted, figures in (
            *((~on_outcomes, each) for each in (data.decisions, data.previous_decisions)),
            *((on_outcomes, each) for each in (data.outcomes, data.previous_outcomes)),
        ):
            if figures:
                number = len(self.trend) + self.periods.index(figures.period)
                yield _flat(figures.tables, data.spec).filter(wanted).with_columns(window=pl.lit(number, pl.Int64))

    def figures(self, names: Names, charts: Plots) -> list[dict[str, Any]]:
        """What explorer.js reads: an entry for each attribute and metric that has figures."""
        parts = self._rows.partition_by("attribute", "metric", as_dict=True)
        keys = ((attribute, metric) for attribute in self.attributes for metric in self.metrics)
        return [self._entry(*key, parts[key], names, charts) for key in keys if key in parts]

    def _entry(self, attribute: str, metric: str, rows: pl.DataFrame, names: Names, charts: Plots) -> dict[str, Any]:
        measure = self._spec.metrics[metric]
        scale, tolerance = (
            1 if measure.has_unit else 100,
            measure.tolerance or self._spec.tolerance_of(attribute),
        )
        if measure.relative:  # drawn at its size for the highest mean
            tolerance *= rows.select(_c("value").abs().max()).item() or 0
        ranked = _ranked_groups(rows, [name for of, name in self._in_findings if name and of == attribute])
        groups = {group: number for number, group in enumerate(ranked[:MAX_ROWS])}
        cells = rows.filter(_c("group_name").is_in(list(groups))).select(
            "window",
            *(_c(name).replace_strict(groups, default=None, return_dtype=pl.Int64) for name in _GROUP_COLUMNS),
            "verdict",
            _c("cases").cast(pl.Int64),
            (_c(*_FIGURES) * scale).round(6),
        )
        return {
            "attribute": self.attributes.index(attribute),
            "metric": self.metrics.index(metric),
            "tolerance": round(scale * tolerance, 6),
            "groups": [{"name": names.group(attribute, g), "style": charts.style(attribute, g)} for g in groups],
            "groups_left_out": len(ranked) - len(groups),
            "columns": cells.columns,
            "rows": cells.sort("window", "group_name").rows(),
        }


def _ranked_groups(rows: pl.DataFrame, in_findings: list[str]) -> list[str]:
    """The reference, the groups of findings, those that a period finds beyond the tolerance, then the largest."""
    references = rows["reference"].drop_nulls().implode()
    beyond = _c("cases").is_not_null() & _c("verdict").eq_missing(Verdict.BEYOND.value)
    groups = rows.group_by("group_name").agg(beyond.any().alias("beyond"), _c("cases").sum())
    order = (
        ~_c("group_name").is_in(references),
        ~_c("group_name").is_in(in_findings),
        ~_c("beyond"),
        -_c("cases"),
        _c("group_name"),
    )
    return groups.sort(order)["group_name"].to_list()
