"""Pick each remedy's best strength, compare it with the logged decisions or the stand-in model, and flag its flaws."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from equita.pipeline.core.measure.intervals import Flags, Floats, ratio
from equita.pipeline.core.remedies.changes import paired_change
from equita.pipeline.core.remedies.evaluation import Evaluation, EvaluationSet, Predictions
from equita.pipeline.core.remedies.result import ViewRows, min_row_cases
from equita.pipeline.core.remedies.same_share import cut_at_logged_share
from equita.schemas.views.remedies import MEASURED, OF_RATES, RETRAINED, Flaw, Remedy, RemedyObstacle, aim_of
from equita.schemas.vocabulary import Verdict

# A ROC curve from fewer outcomes is mostly noise, and every other group's threshold would be fitted to it.
_MIN_CASES = 30
_NEGLIGIBLE_SHARE = 0.1


@dataclass(frozen=True)
class Trial:
    remedy: str
    decisions: Predictions
    criterion: str | None = None  # None for the policy's
    strength: float | None = None
    dropped: str | None = None
    limiting: int | None = None
    threshold: float | None = None  # in the scale of the score that it cuts


class TrialComparison:
    """The remedies for one attribute. `others` has the same cases by each attribute whose gap they could widen."""

    def __init__(self, data: EvaluationSet, others: Sequence[EvaluationSet] = (), baseline: str = Remedy.NONE) -> None:
        self.spec, self.cases, self.groups = data.spec, data.cases, data.groups
        self.aim = aim_of(self.spec.criterion, bool(self.spec.outcome))
        # A challenger was fitted elsewhere, and so is measured on all its cases.
        halves = data.cases.halves() if baseline == Remedy.NONE else (data.cases, data.cases)
        self.fitting, self.held_out = (replace(data, cases=half) for half in halves)
        self.targeted = self.large_enough(np.ones(len(self.fitting.cases.row)))
        self.rows: ViewRows = defaultdict(list)
        self._logged = Evaluation(self.held_out, Predictions())
        self._logged_elsewhere = [Evaluation(replace(other, cases=halves[1]), Predictions()) for other in others]
        self._baseline = baseline
        self._verdicts: dict[str, dict[str, dict[str, Any]]] = {}
        self.add(Trial(baseline, Predictions()))

    def large_enough(self, among: Floats) -> Flags:
        """Flags the groups with enough of each outcome among these cases or, with no outcomes, enough people."""
        data, positive = self.fitting, self.fitting.cases.positive
        sizes = [data.people.count(among)]
        for side in (among * positive, among * (1 - positive)) if self.spec.outcome else ():
            sizes += [data.effective_size(side), data.people.count(side * (data.cases.weight > 0))]
        return np.asarray(np.min(sizes, axis=0).round(6) >= max(self.spec.min_cases, _MIN_CASES))

    def skip(self, remedy: Remedy, reason: RemedyObstacle, criterion: str | None = None) -> None:
        self.rows["remedy_summary"].append(self._key(remedy, criterion) | {"reason": reason})

    def sweep(self, trials: Sequence[Trial]) -> None:
        """Records every trial in `remedy_frontier`, and adds the best on the fitting half. The first wins a tie."""
        for trial in trials:
            held_out = Evaluation(self.held_out, trial.decisions)
            point = self._key(trial.remedy) | self._price(trial, held_out) | held_out.judge(self.aim)
            self.rows["remedy_frontier"].append(point)
        self.add(min(trials, key=lambda trial: self._sort_key(Evaluation(self.fitting, trial.decisions))))

    def sweep_proxies(self, trials: Sequence[Trial], proxies: Sequence[str]) -> None:
        if trials:
            self.sweep(trials)
        else:
            self.skip(Remedy.DROP_PROXIES, RemedyObstacle.ONE_FEATURE if proxies else RemedyObstacle.NO_PROXY)

    def _sort_key(self, after: Evaluation) -> tuple[bool, float]:
        """Returns (has a flaw, remaining gap) to sort by. A gap under half the tolerance, or within noise, is 0."""
        flawed, widest = self._flaw(after) is not None, after.judge(self.aim)
        if widest["gap"] is None:
            return flawed, np.inf
        # Under a limit on the ratio, a gap of few points may still be far from closed.
        on_ratio = self.spec.min_ratio or widest["verdict"] == Verdict.BEYOND
        slight = 0 if on_ratio else self.spec.tolerance_of(self.groups.attribute) / 2
        closed = widest["gap"] <= max(slight, (widest["ci_high"] - widest["ci_low"]) / 4)
        return flawed, 0 if closed else widest["gap"]

    def add(self, trial: Trial) -> None:
        is_baseline, key = trial.remedy == self._baseline, self._key(trial.remedy, trial.criterion)
        after = self._logged if is_baseline else Evaluation(self.held_out, trial.decisions)
        verdicts = {name: after.judge(name) for name in MEASURED}
        before = self._verdicts.get(Remedy.STAND_IN if trial.remedy in RETRAINED else self._baseline)
        before = before or self._verdicts.get(self._baseline, verdicts)
        self._verdicts[trial.remedy] = verdicts
        for name, now in verdicts.items():
            self.rows["remedy_gaps"].append(key | now | {"measured": name, "lost": self._widened(before[name], now)})
        columns, levels_down = self._by_group(after)
        if self.spec.outcome and self._baseline != Remedy.NONE:
            columns["auc"] = np.where(self.targeted, after.auc(), np.nan)
        people = self.held_out.people.count(self.held_out.cases.case_weight)
        for group in np.flatnonzero(people >= min_row_cases(self.spec)):
            row = key | {"group_name": self.groups.names[group], "limiting": bool(group == trial.limiting)}
            self.rows["remedies"].append(row | {name: values[group].item() for name, values in columns.items()})
        summary = {
            "flaw": None if is_baseline else self._flaw(after),
            # Another model keeps the logged share of yes, so one group's loss is always another's gain.
            "levels_down": levels_down and trial.decisions.score is None,
            "dropped": trial.dropped,
            "mean_score_alone": self._mean_score_alone() if is_baseline and not self.spec.outcome else None,
        }
        self.rows["remedy_summary"].append(key | summary | self._price(trial, after))
        if not is_baseline:
            self.rows["remedy_changes"] += (
                key | {"fitted_to": key["attribute"]} | change for change in self._changes(after) if change
            )

    def _changes(self, after: Evaluation) -> Iterator[dict[str, Any] | None]:
        """Yields the change in each criterion of rates and, on the other attributes, in those that page one shows."""
        yield from (paired_change(self._logged, after, criterion) for criterion in OF_RATES)
        for logged in self._logged_elsewhere:
            elsewhere = Evaluation(logged.data, after.decisions)
            yield from (paired_change(logged, elsewhere, c) for c in OF_RATES if c in (self.aim, "demographic_parity"))

    def _mean_score_alone(self) -> float:
        """Returns the least cost that the score can expect. Any remedy drops today's exceptions, and so looks cheap."""
        scored = self.held_out.cases.take(~np.isnan(self.held_out.cases.rank))
        if not len(scored.row):
            return np.nan
        rank = np.full(len(self.groups.of_row), np.nan)
        rank[scored.row] = scored.rank
        alone = Predictions(cut_at_logged_share(rank, scored).chance)
        return Evaluation(self.held_out, alone).mean_score(self.targeted)

    def _price(self, trial: Trial, after: Evaluation) -> dict[str, Any]:
        return {
            "strength": trial.strength,
            "threshold": trial.threshold,
            "accuracy": after.accuracy(self.targeted),
            "mean_score": None if self.spec.outcome else after.mean_score(self.targeted),
        }

    def _key(self, remedy: str, criterion: str | None = None) -> dict[str, Any]:
        return {"remedy": remedy, "criterion": criterion or self.spec.criterion, "attribute": self.groups.attribute}

    def _by_group(self, after: Evaluation) -> tuple[dict[str, Any], bool]:
        """Returns the columns of `remedies`, and whether the remedy levels down: some lose and nobody gains."""
        data, logged_yes = self.held_out, self.held_out.cases.logged_yes
        to_yes, to_no = data.share(after.chance * (1 - logged_yes)), data.share((1 - after.chance) * logged_yes)
        gain = to_yes - to_no if self.spec.yes_is == "favourable" else to_no - to_yes
        # McNemar's test: changes in opposite directions cancel, up to chance. A person's changes count as one.
        changed = data.cases.case_weight * abs(after.chance - logged_yes)
        beyond_chance = gain**2 * data.size / data.people.cases_each(changed) > 4 * (to_yes + to_no)
        clear = beyond_chance & (abs(gain) >= data.least_effect)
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
