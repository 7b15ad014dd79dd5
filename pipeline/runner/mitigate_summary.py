"""Formats the results of `equita mitigate` as the lines that it prints on the terminal."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from equita.schemas.errors import install_advice
from equita.schemas.views.remedies import Remedy, RemedyObstacle
from equita.schemas.views.view import Tables

_REASONS = {
    RemedyObstacle.NO_OUTCOME: "the settings have no [outcome]",
    RemedyObstacle.OUTCOMES_HIDDEN: "one decision hides the outcome, so no other rule's errors can be estimated. "
    'That takes outcome.observed_for = "yes" and a yes given by lottery (log.explored)',
    RemedyObstacle.OUTCOMES_PENDING: "no outcome is mature yet",
    RemedyObstacle.LOTTERY_NOT_RANDOM: "the lottery's scores are not those of a draw among all cases. "
    'If it draws among the refused, set log.explored_among = "refused"',
    RemedyObstacle.TOO_FEW_CASES: "there are too few cases",
    RemedyObstacle.NO_SCORE: "the log has no score. Name it under [score]",
    RemedyObstacle.NO_FEATURES: "log.features does not name the model's inputs",
    RemedyObstacle.NO_DISTANCE: "no distance is declared under [individual.features]",
    RemedyObstacle.NO_NEAR_PAIRS: "hardly any cases lie at a distance under 1. Check [individual.features]",
    RemedyObstacle.EXTRA_MISSING: f"scikit-learn is missing. {install_advice('mitigate')}",
    RemedyObstacle.NO_PROXY: "no feature is a proxy",
    RemedyObstacle.ONE_FEATURE: "the only feature is the proxy",
    RemedyObstacle.UNREACHABLE: "no thresholds give these groups the same PPV",
}
_BASES = {
    "lottery": ", with hidden outcomes estimated from the lottery",
    "partial": ", with missing outcomes estimated from cases of the same groups and decision",
}


def summary_lines(tables: Tables, criterion: str, written: list[Path], has_ids: bool) -> Iterator[str]:
    sections = {"remedies": _remedies(tables, criterion), "proxies": _proxies(tables)}
    sections["individual_fairness"] = _individuals(tables)
    for analysis in tables["mitigation"].iter_rows(named=True):
        title = analysis["analysis"].replace("_", " ").capitalize()
        if analysis["reason"]:
            yield f"{title}: not assessed, since {_REASONS[analysis['reason']]}."
            continue
        drawn = f"a sample of {analysis['sampled']:,} of " if analysis["sampled"] < analysis["cases"] else ""
        basis = _BASES.get(analysis["basis"], "")
        days = "from {first_day} to {last_day}" if analysis["first_day"] else "up to {as_of}"
        yield f"{title}, on {drawn}{analysis['cases']:,} cases {days.format(**analysis)}{basis}:"
        yield from sections[analysis["analysis"]]
    yield from (f"Wrote {path}" for path in written)
    if not has_ids and tables["remedies"].height:
        yield "Weights by case need log.id; the weights view has them by group."
    yield "No decision was changed."


def _remedies(tables: Tables, criterion: str) -> Iterator[str]:
    key = ["remedy", "criterion", "attribute"]
    chosen = tables["remedy_gaps"].filter(measured=criterion)
    lost = tables["remedy_gaps"].filter("lost").group_by(key).agg(worsens="measured")
    summary = tables["remedy_summary"].join(chosen.join(lost, key, "left"), key, "left", maintain_order="left")
    for (attribute,), rows in summary.group_by("attribute", maintain_order=True):
        yield f"  {attribute}: held-out accuracy, and the widest gap in {criterion}"
        yield from map(_remedy_line, rows.filter(pl.col("reason").is_null()).iter_rows(named=True))
        for (reason,), skipped in rows.drop_nulls("reason").group_by("reason", maintain_order=True):
            names = ", ".join(skipped["remedy"].unique(maintain_order=True))
            yield f"    Not tried, since {_REASONS[reason]} ({names})."
        small = tables["remedies"].filter(~pl.col("targeted"), remedy=Remedy.NONE, attribute=attribute)
        if small.height:
            yield f"    Too few outcomes to fit a remedy to: {', '.join(small['group_name'])}."
    if Remedy.THRESHOLDS in tables["remedies"]["remedy"]:
        yield "  On new cases, expect thresholds to leave wider gaps than these. The verdicts allow for that."


def _remedy_line(row: dict[str, Any]) -> str:
    name = row["remedy"] + (f" for {row['criterion']}" if row["remedy"] == Remedy.THRESHOLDS else "")
    accuracy, gap = ("-" if row[figure] is None else f"{row[figure]:.3f}" for figure in ("accuracy", "gap"))
    notes = [
        row["verdict"].replace("_", " "),
        row["flaw"] and f"no remedy: {row['flaw'].replace('_', ' ')}",
        row["levels_down"] and "levels down",
        row["worsens"] and f"worsens {', '.join(row['worsens'])}",
    ]
    return f"    {name:<34}{accuracy:>6}{gap:>7}  {'; '.join(note for note in notes if note)}"


def _proxies(tables: Tables) -> Iterator[str]:
    found = tables["proxies"].filter("is_proxy").sort("auc", descending=True, maintain_order=True)
    for attribute in tables["proxies"]["attribute"].unique(maintain_order=True):
        best = found.filter(attribute=attribute).unique("feature", keep="first", maintain_order=True)
        named = [f"{feature or 'all together'} {auc:.2f}" for feature, auc in best.select("feature", "auc").rows()]
        yield f"  {attribute}: {'AUC ' + ', '.join(named) if named else 'none found'}"


def _individuals(tables: Tables) -> Iterator[str]:
    by_attribute = tables["individual_fairness"].group_by("attribute", "neighbours", maintain_order=True)
    for row in by_attribute.agg(pl.sum("pairs", "breaking", "agreeing")).iter_rows(named=True):
        yield (
            f"  {row['attribute']}, {row['neighbours'].replace('_', ' ')}: {row['breaking']:,} of {row['pairs']:,} "
            f"near pairs break the distance; {row['agreeing'] / row['pairs']:.1%} got the same decision"
        )
