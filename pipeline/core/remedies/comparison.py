"""Pick each remedy's best strength, compare it with the logged decisions or the stand-in model, and flag its flaws."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from equita.pipeline.core.measure.intervals import Flags, Floats, ratio
from equita.pipeline.core.remedies.evaluation import Evaluation, EvaluationSet, Predictions
from equita.pipeline.core.remedies.result import ViewRows, min_row_cases
from equita.schemas.views.remedies import Flaw, Remedy, RemedyObstacle
from equita.schemas.vocabulary import CRITERIA, Verdict

# A ROC curve from fewer outcomes is mostly noise, and every other group's threshold would be fitted to it.
_MIN_OUTCOMES = 30
_MIN_EFFECT = 0.01
_NEGLIGIBLE_SHARE = 0.1


@dataclass(frozen=True)
class Trial:
    remedy: Remedy
    decisions: Predictions
    criterion: str | None = None  # None for the policy's
    strength: float | None = None
    dropped: str | None = None
    limiting: int | None = None


class TrialComparison:
    def __init__(self, data: EvaluationSet) -> None:
        self.spec, self.cases, self.groups = data.spec, data.cases, data.groups
        self.fitting, self.held_out = (replace(data, cases=half) for half in data.cases.halves())
        self.targeted = self.with_enough_outcomes(np.ones(len(self.fitting.cases.row)))
        self.rows: ViewRows = defaultdict(list)
        self._baselines: dict[Remedy, dict[str, dict[str, Any]]] = {}
        self.add(Trial(Remedy.NONE, Predictions()))

    def with_enough_outcomes(self, among: Floats) -> Flags:
        positive = self.fitting.cases.positive
        sides, known = (among * positive, among * (1 - positive)), self.fitting.cases.weight > 0
        sizes = [*map(self.fitting.effective_size, sides), *(self.fitting.people.count(side * known) for side in sides)]
        return np.asarray(np.min(sizes, axis=0).round(6) >= max(self.spec.min_cases, _MIN_OUTCOMES))

    def skip(self, remedy: Remedy, reason: RemedyObstacle, criterion: str | None = None) -> None:
        self.rows["remedy_summary"].append(self._key(remedy, criterion) | {"reason": reason})

    def sweep(self, trials: Sequence[Trial]) -> None:
        """Records every trial in `remedy_frontier`, and adds the best on the fitting half. The first wins a tie."""
        for trial in trials:
            held_out = Evaluation(self.held_out, trial.decisions)
            point = {"strength": trial.strength, "accuracy": held_out.accuracy(self.targeted)}
            widest = held_out.judge(self.spec.criterion)
            self.rows["remedy_frontier"].append(self._key(trial.remedy) | point | widest)
        self.add(min(trials, key=lambda trial: self._sort_key(Evaluation(self.fitting, trial.decisions))))

    def _sort_key(self, after: Evaluation) -> tuple[bool, float]:
        """Returns (has a flaw, remaining gap) to sort by. A gap under half the tolerance, or within noise, is 0."""
        flawed, widest = self._flaw(after) is not None, after.judge(self.spec.criterion)
        if widest["gap"] is None:
            return flawed, np.inf
        # Under min_ratio a gap of few points may still be far from closed.
        slight = 0 if self.spec.min_ratio else self.spec.tolerance_of(self.groups.attribute) / 2
        closed = widest["gap"] <= max(slight, (widest["ci_high"] - widest["ci_low"]) / 4)
        return flawed, 0 if closed else widest["gap"]

    def add(self, trial: Trial) -> None:
        after, key = Evaluation(self.held_out, trial.decisions), self._key(trial.remedy, trial.criterion)
        verdicts = {name: after.judge(name) for name in CRITERIA}
        if trial.remedy in (Remedy.NONE, Remedy.STAND_IN):
            self._baselines[trial.remedy] = verdicts
        on_stand_in = trial.decisions.probability is not None and trial.remedy != Remedy.STAND_IN
        before = self._baselines[Remedy.STAND_IN if on_stand_in else Remedy.NONE]
        for name, now in verdicts.items():
            self.rows["remedy_gaps"].append(key | now | {"measured": name, "lost": self._widened(before[name], now)})
        columns, levels_down = self._by_group(after)
        for group in np.flatnonzero(
            self.held_out.people.count(self.held_out.cases.case_weight) >= min_row_cases(self.spec)
        ):
            row = key | {"group_name": self.groups.names[group], "limiting": bool(group == trial.limiting)}
            self.rows["remedies"].append(row | {name: values[group].item() for name, values in columns.items()})
        summary = {
            "flaw": None if trial.remedy == Remedy.NONE else self._flaw(after),
            # A retrained model keeps the logged share of yes, so one group's loss is always another's gain.
            "levels_down": levels_down and trial.decisions.probability is None,
            "strength": trial.strength,
            "accuracy": after.accuracy(self.targeted),
            "dropped": trial.dropped,
        }
        self.rows["remedy_summary"].append(key | summary)

    def _key(self, remedy: Remedy, criterion: str | None = None) -> dict[str, Any]:
        return {"remedy": remedy, "criterion": criterion or self.spec.criterion, "attribute": self.groups.attribute}

    def _by_group(self, after: Evaluation) -> tuple[dict[str, Any], bool]:
        """Returns the columns of `remedies`, and whether the remedy levels down: some lose and nobody gains."""
        data, logged_yes = self.held_out, self.held_out.cases.logged_yes
        to_yes, to_no = data.share(after.chance * (1 - logged_yes)), data.share((1 - after.chance) * logged_yes)
        gain = to_yes - to_no if self.spec.yes_is == "favourable" else to_no - to_yes
        # McNemar's test: changes in opposite directions cancel, up to chance. A person's changes count as one.
        changed = data.cases.case_weight * abs(after.chance - logged_yes)
        clear = (abs(gain) >= _MIN_EFFECT) & (
            gain**2 * data.size / data.people.cases_each(changed) > 4 * (to_yes + to_no)
        )
        effect = np.where(clear, np.where(gain > 0, "better", "worse"), "same")
        # A small group's loss may be a large one's gain, though spread too thin to show in its rate.
        people = np.nan_to_num(gain * data.size)
        anyone_gains = (effect == "better").any() or people.clip(0).sum() > -people.clip(max=0).sum() / 4
        columns = {name: after.rate(name) for name in ("selection_rate", "tpr", "fpr", "ppv", "accuracy")} | {
            "cases": data.size.astype(int),
            "to_yes": (to_yes * data.size).round(6),
            "to_no": (to_no * data.size).round(6),
            "effect": effect,
            "targeted": self.targeted,
        }
        return columns, bool((effect == "worse").any() and not anyone_gains)

    def _flaw(self, after: Evaluation) -> Flaw | None:
        cases = after.data.cases
        yes, was, usual = after.rate("selection_rate"), after.data.share(cases.logged_yes), cases.share_of_yes
        for flaw, share, before, overall in (
            (Flaw.YES_TO_NOBODY, yes, was, usual),
            (Flaw.YES_TO_EVERYBODY, 1 - yes, 1 - was, 1 - usual),
        ):
            if (self.targeted & (share <= _NEGLIGIBLE_SHARE * overall + 1e-9) & (share <= before / 2 + 1e-9)).any():
                return flaw
        # TPR - FPR is 0 for a coin, and at most this for any rule that says yes so often.
        base_rate = after.rate("base_rate")
        perfect = np.minimum(ratio(yes, base_rate), ratio(1 - yes, 1 - base_rate))
        blind = after.rate("tpr") - after.rate("fpr") < _NEGLIGIBLE_SHARE * perfect
        return Flaw.AT_RANDOM if (self.targeted & blind).any() else None

    def _widened(self, before: dict[str, Any], now: dict[str, Any]) -> bool:
        if now["gap"] is None or before["gap"] is None:
            return False
        growth, tolerance = now["gap"] - before["gap"], self.spec.tolerance_of(self.groups.attribute)
        if now["verdict"] != Verdict.BEYOND:
            # Half a log often cannot prove `beyond`, so a significant gap that grows by the tolerance also counts.
            return bool(growth > tolerance and now["ci_low"] > 0)
        widened = growth > tolerance / 2
        if before["verdict"] == Verdict.BEYOND:
            return bool(widened and now["ci_low"] > before["gap"])
        return bool(widened or before["verdict"] == Verdict.WITHIN)
