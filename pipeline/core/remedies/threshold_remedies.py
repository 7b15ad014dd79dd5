"""Tries the post-processing remedies: one decision threshold for everyone, or one for each group."""

from dataclasses import replace
from typing import Any

import numpy as np

from equita.pipeline.core.measure.intervals import Floats
from equita.pipeline.core.remedies.comparison import Trial, TrialComparison
from equita.pipeline.core.remedies.evaluation import Predictions
from equita.pipeline.core.remedies.roc import RocCurve, ThresholdRule
from equita.pipeline.core.remedies.threshold_search import SOLVERS, SOLVERS_WITHOUT_OUTCOMES, leeway, single_threshold
from equita.schemas.spec import ScoreSpec
from equita.schemas.views.remedies import Remedy, RemedyObstacle

_ROC_STEPS = 25
_CUTOFF_STEPS = (0.5, 1, 2)  # in leeways


def try_thresholds(comparison: TrialComparison, unpriced: RemedyObstacle | None = None) -> dict[str, Any]:
    """Adds the threshold remedies to the comparison, and returns their rules in the shape of `thresholds.json`.

    `unpriced` is why there are no outcomes to go by. The rules then keep today's share of yes, or move it by steps.
    """
    score, groups = comparison.spec.score, comparison.groups
    has_score = ~np.isnan(comparison.fitting.cases.rank)
    scored = comparison.fitting.cases.take(has_score)
    targeted = np.flatnonzero(comparison.large_enough(has_score.astype(float)))
    if not score or len(targeted) < 2:
        reason = RemedyObstacle.TOO_FEW_CASES if has_score.any() else RemedyObstacle.NO_SCORE
        comparison.skip(Remedy.SINGLE_THRESHOLD, reason)
        for criterion in SOLVERS:
            comparison.skip(Remedy.THRESHOLDS, reason, criterion)
        return {}

    curve = RocCurve.of(scored)
    common = curve.rule_selecting(scored.share_of_yes) if unpriced else single_threshold(curve, scored.share_of_yes)
    comparison.add(_for_everyone(comparison, Remedy.SINGLE_THRESHOLD, common, score))
    if unpriced:
        _try_cutoffs(comparison, curve, scored.share_of_yes, score)
    curves = [RocCurve.of(scored.take(groups.of(scored) == group)) for group in targeted]
    share_of_yes = scored.take(np.isin(groups.of(scored), targeted)).share_of_yes
    per_group, solvers = {}, SOLVERS_WITHOUT_OUTCOMES if unpriced else SOLVERS
    for criterion in SOLVERS:
        if not (solution := solvers[criterion](curves, share_of_yes) if criterion in solvers else None):
            comparison.skip(Remedy.THRESHOLDS, unpriced or RemedyObstacle.UNREACHABLE, criterion)
            continue
        rules = dict(zip(targeted.tolist(), solution.rules, strict=True))
        limiting = None if solution.limiting is None else targeted[solution.limiting]
        comparison.add(Trial(Remedy.THRESHOLDS, _decide(comparison, rules, common), criterion, limiting=limiting))
        per_group[criterion] = {groups.names[group]: _steps(rule, score) for group, rule in rules.items()}
    for group in targeted.tolist():
        comparison.rows["roc_curves"] += _roc_rows(comparison, group, score)
    flawed = (row for row in comparison.rows["remedy_summary"] if row.get("flaw"))
    no_remedy = {row["criterion" if row["remedy"] == Remedy.THRESHOLDS else "remedy"]: row["flaw"] for row in flawed}
    return {"no_remedy": no_remedy, "single_threshold": _steps(common, score), "per_group": per_group}


def _try_cutoffs(comparison: TrialComparison, curve: RocCurve, share_of_yes: float, score: ScoreSpec) -> None:
    """Sweeps the plain cut-offs on each side of the one that comes nearest to today's share of yes."""
    moved, positions = curve.selection_rate - share_of_yes, np.arange(1, len(curve.thresholds) - 1)
    for remedy, sign in ((Remedy.MORE_YES, 1), (Remedy.FEWER_YES, -1)):
        if not len(beyond := positions[sign * (positions - abs(moved).argmin()) > 0]):
            comparison.skip(remedy, RemedyObstacle.NO_CUTOFF)
            continue
        nearest = (beyond[abs(sign * moved[beyond] - step * leeway(share_of_yes)).argmin()] for step in _CUTOFF_STEPS)
        comparison.sweep(
            [
                replace(_for_everyone(comparison, remedy, curve.rule_at(float(at)), score), strength=abs(moved[at]))
                for at in dict.fromkeys(nearest)
            ]
        )


def _for_everyone(comparison: TrialComparison, remedy: Remedy, rule: ThresholdRule, score: ScoreSpec) -> Trial:
    lowest = next(reversed(_in_score_scale(rule.thresholds, score)), None)
    return Trial(remedy, _decide(comparison, {}, rule), threshold=lowest)


def _decide(comparison: TrialComparison, rules: dict[int, ThresholdRule], common: ThresholdRule) -> Predictions:
    """Applies each group's rule, or `common` if it has none. A case with no score keeps its logged decision."""
    cases, groups = comparison.cases, comparison.groups
    chance, group = common.chance_of_yes(cases.rank), groups.of(cases)
    for position, rule in rules.items():
        members = group == position
        chance[members] = rule.chance_of_yes(cases.rank[members])
    by_row = np.zeros(len(groups.of_row))
    by_row[cases.row] = np.where(np.isnan(cases.rank), cases.logged_yes, chance)
    return Predictions(by_row)


def _in_score_scale(thresholds: Floats, score: ScoreSpec) -> list[float | None]:
    """Converts thresholds on `rank` to the scale of the logged score. None means no bound."""
    native = thresholds if score.higher_means == "yes" else -thresholds
    return [value + 0.0 if np.isfinite(value) else None for value in native.tolist()]


def _steps(rule: ThresholdRule, score: ScoreSpec) -> list[dict[str, float | None]]:
    bound = "score_at_least" if score.higher_means == "yes" else "score_at_most"
    steps = zip(_in_score_scale(rule.thresholds, score), rule.chances.tolist(), strict=True)
    return [{bound: threshold, "chance_of_yes": chance} for threshold, chance in steps]


def _roc_rows(comparison: TrialComparison, group: int, score: ScoreSpec) -> list[dict[str, Any]]:
    cases, groups = comparison.held_out.cases, comparison.groups
    members = cases.take((groups.of(cases) == group) & ~np.isnan(cases.rank))
    # Few steps, so that no single person's outcome can be read from the curve.
    curve = RocCurve.of(members, min(_ROC_STEPS, len(members.row) // 10))
    if not (curve.tp[-1] and curve.fp[-1]):
        return []
    key = {"attribute": groups.attribute, "group_name": groups.names[group]}
    points = zip(_in_score_scale(curve.thresholds, score), curve.fpr, curve.tpr, strict=True)
    return [key | {"threshold": threshold, "fpr": fpr, "tpr": tpr} for threshold, fpr, tpr in points]
