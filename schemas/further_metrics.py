"""The metrics that a log's recommendation, stages and amounts add. Each is named KIND:SUBJECT, as in `stage:cv`.

They are counted in the view `metric_counts`, and reach the estimators as the columns METRIC.cases, METRIC.total and
METRIC.squares of the counts.
"""

from typing import Literal

import polars as pl

from equita.schemas.spec import AmountSpec, Spec
from equita.schemas.vocabulary import METRICS, Metric

STAGE, AMOUNT, OVERRIDE = "stage", "amount", "override"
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


def _rate(name: str, needs_outcomes_of: tuple[str, ...] = ()) -> Metric:
    return Metric(name, (f"{name}.total",), (f"{name}.cases",), needs_outcomes_of)


def _mean(name: str, unit: Literal["share", "amount"]) -> Metric:
    return Metric(name, (f"{name}.total",), (f"{name}.cases",), squares=f"{name}.squares", unit=unit)


CHANGE = _mean(f"{OVERRIDE}:change", "share")  # of the final decision less the model's, with 1 for a yes
REFERRED = _rate(f"{OVERRIDE}:referred")  # among the cases with any advice
REFERRED_YES = _rate(f"{OVERRIDE}:referred_yes")  # among the referred


def decider_metric(decider: str, name: str) -> Metric:
    """One decider's rate. Outcomes follow the final decision, so the model's need those of both its yes and its no."""
    visible = METRICS[name].needs_outcomes_of
    return _rate(f"{decider}:{name}", ("yes", "no") if visible and decider == "model" else visible)


def handling_metric(handling: str) -> Metric:
    return _rate(f"outcome:{handling}", (HANDLINGS[handling],))


def stage_metric(stage: str) -> Metric:
    """The pass rate among the cases that reached the stage and have its answer."""
    return _rate(f"{STAGE}:{stage}")


def amount_metric(amount: str) -> Metric:
    return _mean(f"{AMOUNT}:{amount}", "amount")


def all_stages(spec: Spec) -> tuple[str, ...]:
    """The stages, with the decision last; none for a log without [stages]."""
    return (*spec.stages, spec.decision_name) if spec.stages else ()


def judged_metrics(spec: Spec) -> list[Metric]:
    """The further metrics that have a verdict, and that the monitor watches."""
    return [
        *[CHANGE] * spec.has_recommendation,
        *map(stage_metric, all_stages(spec)),
        *map(amount_metric, spec.amounts),
    ]


def further_metrics(spec: Spec) -> list[Metric]:
    """All that `metric_counts` holds for this log."""
    metrics = judged_metrics(spec)
    if spec.has_recommendation:
        metrics += [REFERRED, REFERRED_YES, *map(handling_metric, HANDLINGS)]
        metrics += [decider_metric(decider, name) for decider in DECIDERS for name in DECIDER_METRICS]
    return [metric for metric in metrics if spec.outcome or not metric.needs_outcomes]


def with_judged_gap(amount_gaps: pl.DataFrame, spec: Spec) -> pl.DataFrame:
    """Rows of that view, with the gap that has the verdict in `gap`, `ci_low` and `ci_high`."""
    within = pl.col("amount").is_in([name for name, amount in spec.amounts.items() if amount.compare != "all"])
    columns = {"gap": "within_gap", "ci_low": "within_low", "ci_high": "within_high"}
    return amount_gaps.with_columns(pl.when(within).then(own).otherwise(raw).alias(raw) for raw, own in columns.items())


def kind_and_subject(name: str | None) -> tuple[str, str]:
    """Split a metric's name. The kind is empty for any but a further metric."""
    kind, colon, subject = (name or "").partition(":")
    return (kind, subject) if colon else ("", kind)


def tolerance_of_metric(name: str, attribute: str | None, spec: Spec) -> float:
    """An amount's own tolerance, and for any other metric the attribute's."""
    return amount.tolerance if (amount := amount_of(name, spec)) else spec.tolerance_of(attribute)


def amount_of(name: str | None, spec: Spec) -> AmountSpec | None:
    """The amount whose mean this metric is; None for any other."""
    kind, subject = kind_and_subject(name)
    return spec.amounts.get(subject) if kind == AMOUNT else None
