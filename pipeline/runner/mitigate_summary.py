"""Formats the results of `equita mitigate` as the lines that it prints on the terminal."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from equita.schemas.errors import install_advice
from equita.schemas.views.remedies import BY_SCORE, Remedy, RemedyObstacle, aim_of, challenger_of
from equita.schemas.views.view import Tables

_REASONS = {
    RemedyObstacle.NO_OUTCOME: "the settings have no [outcome]",
    RemedyObstacle.OUTCOMES_HIDDEN: "one decision hides the outcome, so no other rule's errors can be estimated. "
    'With outcome.observed_for = "yes", what that lacks is a yes given by lottery (log.explored)',
    RemedyObstacle.OUTCOMES_PENDING: "no outcome is mature yet",
    RemedyObstacle.LOTTERY_NOT_RANDOM: "the lottery's scores are not those of a draw among all cases. "
    'If it draws among the refused, set log.explored_among = "refused"',
    RemedyObstacle.TOO_FEW_CASES: "there are too few cases",
    RemedyObstacle.TOO_FEW_OUTCOMES: "too few cases have a mature outcome",
    RemedyObstacle.NO_SCORE: "the log has no score. Name it under [score]",
    RemedyObstacle.NO_FEATURES: "log.features does not name the model's inputs",
    RemedyObstacle.NO_DISTANCE: "no distance is declared under [individual.features]",
    RemedyObstacle.NO_NEAR_PAIRS: "hardly any cases lie at a distance under 1. Check [individual.features]",
    RemedyObstacle.EXTRA_MISSING: f"scikit-learn is missing. {install_advice('mitigate')}",
    RemedyObstacle.NO_PROXY: "no feature is a proxy",
    RemedyObstacle.ONE_FEATURE: "the only feature is the proxy",
    RemedyObstacle.UNREACHABLE: "no thresholds give these groups the same PPV",
    RemedyObstacle.NO_CUTOFF: "the score has no further value to cut at",
    RemedyObstacle.NO_CHALLENGER: "no recent case has this score. Check the column's name in score.challengers",
    RemedyObstacle.ONE_VALUE: "it gives every case the same score",
    RemedyObstacle.REVERSED: "it ranks today's noes above the yeses. Export it in the direction of score.higher_means",
}
_BASES = {
    "lottery": ", with hidden outcomes estimated from the lottery",
    "partial": ", with missing outcomes estimated from cases of the same groups and decision",
    BY_SCORE: ", with no outcomes to go by",
}


def summary_lines(tables: Tables, criterion: str, written: list[Path], has_ids: bool) -> Iterator[str]:
    sections = {"proxies": _proxies(tables), "individual_fairness": _individuals(tables)}
    for analysis in tables["mitigation"].iter_rows(named=True):
        name, challenger = analysis["analysis"], challenger_of(analysis["analysis"])
        title = f"Challenger {challenger}" if challenger else name.replace("_", " ").capitalize()
        if analysis["reason"]:
            yield f"{title}: not assessed, since {_REASONS[analysis['reason']]}."
            if name == "remedies" and analysis["reason"] != RemedyObstacle.TOO_FEW_CASES:
                yield "  They can also be tried with no outcomes, on the model's score. Name it under [score]."
            continue
        drawn = f"a sample of {analysis['sampled']:,} of " if analysis["sampled"] < analysis["cases"] else ""
        basis = _BASES.get(analysis["basis"], "")
        days = "from {first_day} to {last_day}" if analysis["first_day"] else "up to {as_of}"
        yield f"{title}, on {drawn}{analysis['cases']:,} cases {days.format(**analysis)}{basis}:"
        yield from sections.get(name) or _remedies(tables, criterion, challenger, analysis["basis"] == BY_SCORE)
    yield from (f"Wrote {path}" for path in written)
    if not has_ids and tables["remedies"]["accuracy"].count():
        yield "Weights by case need log.id; the weights view has them by group."
    yield "No decision was changed."


def _remedies(tables: Tables, criterion: str, challenger: str | None, by_score: bool) -> Iterator[str]:
    key, aim = ["remedy", "criterion", "attribute"], aim_of(criterion, not by_score)
    names = [name for name in tables["remedy_summary"]["remedy"].unique() if challenger_of(name) == challenger]
    summary, rates = (tables[view].filter(pl.col("remedy").is_in(names)) for view in ("remedy_summary", "remedies"))
    gaps, changes = tables["remedy_gaps"], tables["remedy_changes"]
    is_own = pl.col("attribute") == pl.col("fitted_to")
    widened = changes.filter("widens", ~is_own).group_by(*key[:2], "fitted_to", maintain_order=True)
    for more in (
        gaps.filter(measured=aim).select(*key, "verdict", "gap"),
        gaps.filter("lost").group_by(key).agg(worsens="measured"),
        changes.filter(is_own, measured=aim).select(*key, "change", "ci_low", "ci_high"),
        widened.agg(widens=pl.col("attribute").unique(maintain_order=True)).rename({"fitted_to": "attribute"}),
    ):
        summary = summary.join(more, key, "left", maintain_order="left")
    price = "the mean logged score of the yeses" if by_score else "accuracy" if challenger else "held-out accuracy"
    if by_score and not challenger:  # the same for every attribute
        unpriced = summary.filter(remedy=Remedy.STAND_IN)["reason"][0]
        summary = summary.filter(pl.col("reason").ne_missing(unpriced))
        yield f"  Only the shares of yes are measured, since {_REASONS[unpriced]}."
    for (attribute,), rows in summary.group_by("attribute", maintain_order=True):
        yield f"  {attribute}: {price}, and the widest gap in {aim}"
        yield from map(_remedy_line, rows.filter(pl.col("reason").is_null()).iter_rows(named=True))
        for (reason,), skipped in rows.drop_nulls("reason").group_by("reason", maintain_order=True):
            listed = ", ".join(skipped["remedy"].unique(maintain_order=True))
            yield f"    Not tried, since {_REASONS[reason]} ({listed})."
        small = rates.filter(~pl.col("targeted"), remedy=Remedy.NONE, attribute=attribute)
        if small.height:
            lacking = "cases" if by_score else "outcomes"
            yield f"    Too few {lacking} to fit a remedy to: {', '.join(small['group_name'])}."
    if Remedy.THRESHOLDS in rates["remedy"]:
        yield "  On new cases, expect thresholds to leave wider gaps than these. The verdicts allow for that."


def _remedy_line(row: dict[str, Any]) -> str:
    name = row["remedy"] + (f" for {row['criterion']}" if row["remedy"] == Remedy.THRESHOLDS else "")
    figures = (row["mean_score"] if row["accuracy"] is None else row["accuracy"], row["gap"])
    price, gap = ("-" if figure is None else f"{figure:.3f}" for figure in figures)
    is_paired = challenger_of(row["remedy"]) and row["change"] is not None
    notes = [
        row["verdict"].replace("_", " "),
        is_paired and "change {change:+.3f} ({ci_low:+.3f} to {ci_high:+.3f})".format(**row),
        row["threshold"] is not None and f"cut-off {row['threshold']:g}",
        row["flaw"] and f"no remedy: {row['flaw'].replace('_', ' ')}",
        row["levels_down"] and "levels down",
        row["worsens"] and f"worsens {', '.join(row['worsens'])}",
        row["widens"] and f"widens the gap on {', '.join(row['widens'])}",
    ]
    return f"    {name:<34}{price:>8}{gap:>7}  {'; '.join(note for note in notes if note)}"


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
