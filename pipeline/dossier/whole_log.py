"""The views that span the whole log, with no figure of a hidden group."""

from collections.abc import Sequence

import polars as pl

from equita.pipeline.dossier.disguise import Disguise
from equita.schemas.counts import Counts, rows_in_period
from equita.schemas.periods import Period
from equita.schemas.settings import Settings
from equita.schemas.views import loading, monitoring, remedies
from equita.schemas.views.view import Tables

_ALERT_FIGURES = ("value_before", "value_after", "gap_before", "gap_after", "direction", "detail")
_PAIR_FIGURES = ("group_name", "reference", "gap", "ci_low", "ci_high")


def whole_log(published: Tables, in_periods: Disguise, settings: Settings) -> Tables:
    counts = Counts.from_tables(published)
    overall = rows_in_period(counts.group_counts, Period())
    disguise = Disguise(shown_as=Disguise.plan(counts, [overall], settings).shown_as | in_periods.shown_as)
    # Not `weights`: they give a group's exact counts, and so, by subtraction, those of a period where it is small.
    tables = {view.name: published[view.name] for module in (monitoring, remedies, loading) for view in module.VIEWS}
    tables |= {name: table.filter(~disguise.hides()) for name, table in tables.items() if "group_name" in table.columns}
    return tables | {
        "alerts": _blanked(published["alerts"], _on_pair(disguise), _ALERT_FIGURES),
        "loop_evidence": published["loop_evidence"].filter(~_on_pair(disguise)),
        "remedy_gaps": _blanked(published["remedy_gaps"], _on_pair(disguise), _PAIR_FIGURES),
        "remedy_frontier": published["remedy_frontier"].filter(~_on_pair(disguise).any().over("attribute")),
        "quarantine_counts": _quarantine_counts(published["quarantine_counts"], overall, disguise, settings),
    }


def _on_pair(disguise: Disguise) -> pl.Expr:
    return disguise.hides("group_name") | disguise.hides("reference")


def _blanked(frame: pl.DataFrame, rows: pl.Expr, columns: Sequence[str]) -> pl.DataFrame:
    return frame.with_columns(pl.when(~rows).then(pl.col(name)).alias(name) for name in columns)


def _quarantine_counts(
    rows: pl.DataFrame, overall: pl.DataFrame, disguise: Disguise, settings: Settings
) -> pl.DataFrame:
    """A rare name that only bad rows carry may be a slipped cell, such as a surname: it is left out."""
    known = set(overall.select("attribute", "group_name").rows())
    lost = rows.group_by("attribute", "group_name").agg(pl.sum("cases"))
    rare = lost.filter(pl.col("cases") < settings.policy.hide_below)
    strays = dict.fromkeys(group for group in rare.select("attribute", "group_name").rows() if group not in known)
    return Disguise(shown_as=disguise.shown_as | strays).regroup(rows)
