"""The `conflicts` view: how much of a gap in false positives the unequal base rates force (Chouldechova's identity)."""

import numpy as np
import polars as pl

from equita.pipeline.core.measure.compare import compare
from equita.pipeline.core.measure.count_arrays import CountArrays, fraction, with_columns
from equita.pipeline.core.measure.estimators import RateEstimator
from equita.pipeline.core.measure.gaps import shared_alpha
from equita.pipeline.core.measure.intervals import Flags, Floats, newcombe, ratio
from equita.pipeline.core.measure.pairs import Pairs
from equita.schemas.spec import Spec
from equita.schemas.views.measures import CONFLICTS
from equita.schemas.vocabulary import ALPHA, METRICS, Conflict


def forced_fpr(base_rate: Floats, ppv: Floats, tpr: Floats) -> Floats:
    """Return FPR = p/(1 − p) · (1 − PPV)/PPV · TPR, which holds in any group."""
    return ratio(base_rate, 1 - base_rate) * ratio(1 - ppv, ppv) * tpr


def conflicts(pairs: Pairs, spec: Spec) -> pl.DataFrame:
    found = compare(METRICS["base_rate"], pairs, shared_alpha(pairs))
    group, reference = pairs.side_cells(METRICS["tpr"], METRICS["fpr"])
    gap, measurable, known = found.gap, found.assessable, np.where(found.assessable, 1, np.nan)
    conflict = np.select(
        [
            ~measurable,
            (gap.low <= 0) & (gap.high >= 0),
            group["fp"] + group["fn"] + reference["fp"] + reference["fn"] == 0,
            ~_predicts_outcome(group) & ~_predicts_outcome(reference),
        ],
        [Conflict.NOT_MEASURABLE, Conflict.BASE_RATES_ALIKE, Conflict.PERFECT_DECISIONS, Conflict.RANDOM_DECISIONS],
        Conflict.SHOWN,
    )
    forced = forced_fpr(_rate("base_rate", group), _rate("ppv", reference), _rate("tpr", reference))
    forced = np.where(forced <= 1, forced, np.nan) * known
    observed_gap = (_rate("fpr", group) - _rate("fpr", reference)) * known
    forced_gap = forced - _rate("fpr", reference)
    negatives = (group["fp"] + group["tn"]) * known
    parts = {"observed": observed_gap, "forced": forced_gap, "unexplained": observed_gap - forced_gap}
    return CONFLICTS.conform(
        with_columns(
            pairs.keys,
            conflict=conflict,
            base_rate_gap=gap.value * known,
            ci_low=gap.low * known,
            ci_high=gap.high * known,
            negatives=negatives,
            forced_fpr=forced,
            **{f"{name}_gap": part for name, part in parts.items()},
            **{f"{name}_cases": part * negatives for name, part in parts.items()},
        )
    )


def _rate(metric: str, cells: CountArrays) -> Floats:
    return ratio(*fraction(METRICS[metric], cells))


def _predicts_outcome(cells: CountArrays) -> Flags:
    """Whether positives and negatives measurably differ in how often they get a yes."""
    link = newcombe(*(RateEstimator(METRICS[metric]).estimate(cells, ALPHA) for metric in ("tpr", "fpr")))
    return (link.low > 0) | (link.high < 0)
