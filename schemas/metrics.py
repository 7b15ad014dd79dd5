"""The metrics that a log's recommendation, stages and amounts add to those of `vocabulary`, as in `stage:cv`.

Their sums are in the view `metric_counts`, and reach the estimators as the columns METRIC.cases, METRIC.total and
METRIC.squares of the counts.
"""

from typing import Any, NamedTuple

from equita.schemas.vocabulary import CRITERIA, METRICS, Metric, Strata

# The two decisions on a case that the model did not refer. Each has these metrics, as in `model:tpr`.
DECIDERS = ("model", "final")
DECIDER_METRICS = ("selection_rate", "tpr", "fpr", "ppv")
# What a person did with the model's advice, and the decision that came of it. `outcome:raised` is their outcome rate.
HANDLINGS = {
    "confirmed_yes": "yes",
    "raised": "yes",
    "referred_yes": "yes",
    "confirmed_no": "no",
    "lowered": "no",
    "referred_no": "no",
}
_CHANGE = "override:change"


class Parity(NamedTuple):
    """What must be equal across all groups: a criterion's metrics, or one stage, amount or the overrides' change."""

    name: str
    metrics: tuple[Metric, ...]  # empty for calibration, which is judged band by band
    compare: Strata = "all"
    chosen: bool = True  # by the settings; the others are only measured

    @classmethod
    def of(cls, criterion: str, chosen: bool = True) -> "Parity":
        own = CRITERIA[criterion]
        return cls(criterion, tuple(METRICS[name] for name in own.metrics), own.compare, chosen)

    @property
    def needs_outcomes(self) -> bool:
        return not self.metrics or any(metric.needs_outcomes for metric in self.metrics)


def _rate(name: str, **traits: Any) -> Metric:
    traits.setdefault("hidden_with", name)
    return Metric(name, (f"{name}.total",), (f"{name}.cases",), **traits)


def _mean(name: str, **traits: Any) -> Metric:
    return _rate(name, squares=f"{name}.squares", primary=True, **traits)


def _of_overrides(name: str, needs_outcomes_of: tuple[str, ...] = (), on_advice: bool = False) -> Metric:
    return _rate(name, needs_outcomes_of=needs_outcomes_of, published=False, hidden_with=_CHANGE, on_advice=on_advice)


# Of the final decision less the model's, with 1 for a yes.
CHANGE = _mean(
    _CHANGE, finding_kind="override", on_advice=True, between=tuple(f"{decider}:selection_rate" for decider in DECIDERS)
)
REFERRED = _of_overrides("override:referred")  # among the cases with any advice
REFERRED_YES = _of_overrides("override:referred_yes")  # among the referred


def decider_metric(decider: str, name: str) -> Metric:
    """One decider's rate. Outcomes follow the final decision, so the model's need those of both its yes and its no."""
    visible, is_model = METRICS[name].needs_outcomes_of, decider == "model"
    return _of_overrides(f"{decider}:{name}", ("yes", "no") if visible and is_model else visible, is_model)


def handling_metric(handling: str) -> Metric:
    return _of_overrides(f"outcome:{handling}", (HANDLINGS[handling],))


def override_metrics() -> list[Metric]:
    deciders = (decider_metric(decider, name) for decider in DECIDERS for name in DECIDER_METRICS)
    return [CHANGE, REFERRED, REFERRED_YES, *map(handling_metric, HANDLINGS), *deciders]


def stage_metric(stage: str, after: str | None = None) -> Metric:
    """The pass rate among the cases that reached the stage and have its answer."""
    follows = None if after is None else f"stage:{after}"
    return _rate(f"stage:{stage}", finding_kind="stage", primary=True, alike=True, under_way=True, follows=follows)


def amount_metric(amount: str, unit: str = "", **traits: Any) -> Metric:
    return _mean(f"amount:{amount}", finding_kind="amount", unit=unit, skewed=True, alike=True, **traits)


def retired_metric(name: str) -> Metric:
    """What its name still tells of a metric that the settings no longer have, since an alert outlasts them."""
    kind, _, subject = name.partition(":")
    return {"stage": stage_metric(subject), "amount": amount_metric(subject)}.get(kind, CHANGE)
