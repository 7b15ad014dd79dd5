"""Weight two groups' cases so that their factors are alike, and fit what the factors make of a value.

The weights are overlap weights (Li, Morgan and Zaslavsky, 2018): a case counts by the chance that one like it is of
the other group. Within plain strata that weights each stratum by the cases that it has of both.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from equita.pipeline.core.count.like_cases.basis import Cases, Codes, Factor, Floats, Terms, terms_of
from equita.pipeline.core.sums import auc
from equita.schemas.like_cases import robustness_value

_RIDGE = 0.05  # in cases; it only keeps terms that say the same thing, or that part the groups, from running away
_MAX_LEVERAGE = 0.8
_MAX_STEPS = 25
_SETTLED = 0.2  # the gain in log-likelihood under which a step is the last


class Fit(NamedTuple):
    """Each is [case], but for the last three."""

    weight: Floats  # the overlap weight
    expected: Floats  # from the factors alone
    residual: Floats  # what neither they nor the group account for, enlarged for the terms fitted
    parts: Floats  # [factor, case]: what each adds in a fit with no products. The last also has the mean
    strength: Floats  # [factor]: its `robustness_value`, given the other factors
    auc: Floats  # [factor]: how well it tells the groups apart by itself


def fit_pair(factors: list[Factor], cases: Cases, stands_for: Floats) -> Fit:
    """`stands_for` is how many cases each of a sample stands for."""
    (terms, owners), (in_group, value, _) = terms_of(factors, cases), cases
    scaled, centre = stands_for / stands_for.mean(), value.mean()
    weight = scaled * abs(in_group - _propensity(terms[:-1], in_group, scaled))
    # The group is a term too, so that what is due to it is not laid on the factors that go with it.
    rooted = terms * np.sqrt(weight).astype(np.float32)
    inverse = np.linalg.inv(_gram(rooted, weight.mean()))
    slopes = inverse @ (terms @ (weight * (value - centre)).astype(np.float32))
    fitted = slopes.astype(np.float32) @ terms + centre
    # A person whom the fit leans on lies nearer to it than they would have otherwise.
    leverage = np.bincount(cases.person, np.einsum("ij,ij->j", inverse.astype(np.float32) @ rooted, rooted))
    residual = (value - fitted) / (1 - leverage.clip(0, _MAX_LEVERAGE)[cases.person])
    alone = np.count_nonzero(owners >= 0)
    by_factor = _by_factor(terms[: 1 + alone], np.append(-1, owners[:alone]), len(factors), in_group, value, scaled)
    return Fit(weight * stands_for.mean(), fitted - slopes[-1] * in_group, residual, *by_factor)


def _gram(rooted: Terms, scale: float = 1) -> Floats:
    """The terms' sums of products, with a ridge that also outweighs their rounding."""
    gram = (rooted @ rooted.T).astype(float)
    return np.asarray(gram + np.diag(_RIDGE * scale + 1e-5 * gram.diagonal()))


def _propensity(terms: Terms, in_group: Floats, cases: Floats) -> Floats:
    """Each case's chance of being in the group, by logistic regression. A step that overshoots is halved."""

    def loss(slopes: Floats, odds: Floats) -> float:
        return float(
            cases @ (np.maximum(odds, 0) + np.log1p(np.exp(-abs(odds))) - in_group * odds)
            + _RIDGE * slopes @ slopes / 2
        )

    slopes = np.zeros(len(terms))
    slopes[0] = logit(np.average(in_group, weights=cases))
    odds = np.full(len(cases), slopes[0])
    for _ in range(_MAX_STEPS):
        chance, before = expit(odds), loss(slopes, odds)
        curvature = _gram(terms * np.sqrt(cases * chance * (1 - chance)).astype(np.float32))
        gradient = terms @ (cases * (in_group - chance)).astype(np.float32) - _RIDGE * slopes
        step = np.linalg.solve(curvature, gradient)
        change = (step.astype(np.float32) @ terms).astype(float)
        size = next(
            (size for size in 0.5 ** np.arange(8) if loss(slopes + size * step, odds + size * change) < before), 0
        )
        slopes, odds = slopes + size * step, odds + size * change
        if size * step @ gradient < 2 * _SETTLED:
            break
    return np.asarray(expit(odds))


def _by_factor(
    terms: Terms, owners: Codes, factors: int, in_group: Floats, value: Floats, cases: Floats
) -> tuple[Floats, Floats, Floats]:
    """`Fit`'s last three. The parts are Gelbach's (2016), which do not depend on the order of the factors."""
    gram = _gram(
        np.vstack([terms, in_group, value - value.mean()], dtype=np.float32) * np.sqrt(cases, dtype=np.float32), 0.02
    )
    everything = np.arange(len(terms))

    def regression(target: int, on: Codes) -> tuple[Floats, float]:
        slopes = np.linalg.solve(gram[np.ix_(on, on)], gram[on, target])
        return slopes.astype(float), max(gram[target, target] - slopes @ gram[on, target], 1e-12)

    def left(on: Codes) -> Floats:
        return np.array([regression(-2, on)[1], regression(-1, np.append(on, -2))[1]])

    slopes, with_all = regression(-1, np.append(everything, -2))[0][:-1], left(everything)
    spread = regression(-2, everything[:1])[1]
    parts, bias, areas = np.zeros((factors, len(value))), np.zeros(factors), np.zeros(factors)
    for factor in range(factors):
        own = np.flatnonzero(owners == factor)
        parts[factor] = slopes[own].astype(np.float32) @ terms[own]
        # By chance alone, each term accounts for one case's worth of what is left.
        of_group, of_value = (left(everything[owners != factor]) / with_all - 1 - len(own) / len(value)).clip(0, 0.99)
        bias[factor] = np.sqrt(of_value * of_group / (1 - of_group))
        by_itself, rest = regression(-2, np.append(own, 0))
        by_chance = len(own) / len(value) / max(1 - rest / spread, 1e-9)
        score = by_itself[:-1].astype(np.float32) @ terms[own]
        bins = ((score - score.min()) * (100 / (np.ptp(score) or 1))).astype(np.intp)  # which spares a sort
        areas[factor] = 0.5 + (auc(bins, in_group, 1 - in_group) - 0.5) * np.sqrt(max(1 - by_chance, 0))
    parts[-1] += slopes[0] + value.mean()
    return parts, robustness_value(bias), areas
