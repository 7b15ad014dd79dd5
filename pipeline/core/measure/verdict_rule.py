"""The rule that turns the pairs of groups into a verdict, and whether it stands on other values than the observed."""

import numpy as np
from numpy.typing import NDArray

from equita.pipeline.core.measure.comparisons import GroupComparison, ShareComparison
from equita.pipeline.core.measure.intervals import Estimate, Flags
from equita.schemas.vocabulary import Verdict

Verdicts = NDArray[np.str_]


def decide(comparison: GroupComparison, beyond: Flags, in_doubt: Flags) -> Verdicts:
    """Return each window's verdict, given whether any of its pairs is beyond, and whether any rules out `within`."""
    within = ~in_doubt & (comparison.incomplete == "")
    return np.where(beyond, Verdict.BEYOND, np.where(within, Verdict.WITHIN, Verdict.INCONCLUSIVE))


def decide_between(comparison: ShareComparison, first: Estimate, second: Estimate) -> Verdicts:
    """Return the verdicts, were each pair's gap one group's `first` minus the other's `second`."""
    beyond = comparison.any_excess(first, second, comparison.compared, "low")
    undecided = comparison.any_excess(first, second, comparison.compared & ~beyond[..., None, None], "high")
    apart = comparison.any_excess(first, second, comparison.informative & ~(beyond | undecided)[..., None, None], "low")
    return decide(comparison, beyond, undecided | apart)


def holds_throughout(comparison: ShareComparison, verdicts: Verdicts, lowest: Estimate, highest: Estimate) -> Flags:
    """Whether each firm verdict stands wherever each group lies between its lowest and its highest value."""
    is_beyond = (verdicts == Verdict.BEYOND)[..., None, None]
    least_favourable = either(is_beyond, lowest, highest), either(is_beyond, highest, lowest)
    return np.asarray(decide_between(comparison, *least_favourable) == verdicts)


def missing_could_overturn(comparison: ShareComparison, verdicts: Verdicts) -> Flags:
    """Whether the unobserved outcomes could change each firm verdict."""
    lowest, highest = comparison.if_unobserved_known()
    # A group that has too few outcomes to be compared could have enough, were they all known.
    in_doubt = comparison.any_excess(highest, lowest, comparison.assessable_if_known, "high")
    return np.asarray(
        ~holds_throughout(comparison, verdicts, lowest, highest) | (verdicts == Verdict.WITHIN) & in_doubt
    )


def either(condition: Flags, if_true: Estimate, if_false: Estimate) -> Estimate:
    return Estimate(*(np.where(condition, *parts) for parts in zip(if_true, if_false, strict=True)))
