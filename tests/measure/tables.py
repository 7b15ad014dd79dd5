"""Helpers that measure confusion tables directly, with no log, so that property tests can try hundreds."""

from types import SimpleNamespace

import polars as pl
from support import OUTCOME, minimal_settings

from equita.pipeline.core.measure import measure
from equita.pipeline.core.measure.all_pairs import WindowCounts
from equita.pipeline.core.measure.judging import judge_windows
from equita.schemas.counts import Counts
from equita.schemas.metrics import Parity
from equita.schemas.settings import Settings
from equita.schemas.views import counts as views
from equita.schemas.views.measures import CRITERIA


def spec_with(outcome=None, **policy):
    tables = minimal_settings() | {"outcome": OUTCOME | (outcome or {})}
    return Settings.model_validate(tables | {"policy": tables["policy"] | policy}).spec


def group_counts(tables):
    """One row per (tp, fp, fn, tn), or (tp, fp, fn, tn, unobserved selected, unobserved others)."""
    rows = []
    for position, table in enumerate(tables):
        tp, fp, fn, tn, hidden_yes, hidden_no = (*table, 0, 0)[:6]
        rows.append(
            dict.fromkeys(views.GROUP_COUNTS.columns, 0)
            | {"grain": "all", "window_start": None, "attribute": "gruppo", "group_name": f"g{position}"}
            | {"n": sum(table), "selected": tp + fp + hidden_yes, "tp": tp, "fp": fp, "fn": fn, "tn": tn}
            | {"unobserved": hidden_yes + hidden_no, "unobserved_selected": hidden_yes}
        )
    return pl.DataFrame(rows, schema_overrides={"window_start": pl.Date})


def judged(criterion, tables, **policy):
    window = WindowCounts.of(group_counts(tables), spec_with(**policy), "gruppo")
    columns = judge_windows(window.comparison(Parity.of(criterion), views.SCORE_COUNTS.frame()), 1)
    row = {name: values.tolist()[0] for name, values in columns.items()}
    return SimpleNamespace(**dict.fromkeys(CRITERIA.columns) | row)


def measured(tables, outcome=None, **policy):
    """Every view, with g0 as the reference."""
    groups = [{"attribute": "gruppo", "group_name": f"g{i}", "is_reference": i == 0} for i in range(len(tables))]
    given = {"group_counts": views.GROUP_COUNTS.conform(group_counts(tables)), "groups": views.GROUPS.frame(groups)}
    counts = Counts.from_tables({view.name: view.frame() for view in views.VIEWS} | given)
    return measure(counts, spec_with(outcome, **policy))
