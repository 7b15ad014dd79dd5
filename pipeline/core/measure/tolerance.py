"""Hold a gap against the policy's limits: the tolerance on its size and, for rates, `min_ratio`."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from equita.pipeline.core.measure.count_arrays import CountArrays
from equita.pipeline.core.measure.estimators import RateEstimator
from equita.pipeline.core.measure.intervals import Estimate, Flags, Floats, newcombe
from equita.schemas.spec import Spec
from equita.schemas.vocabulary import METRICS, Metric, Verdict


class RatioLimit(NamedTuple):
    """Two rates, of which `second` must be at least `min_ratio` times `first`."""

    first: Estimate
    second: Estimate
    min_ratio: float

    @property
    def excess(self) -> Estimate:
        """How far `second` falls short. Its interval leaves out zero just when `mover_ratio`'s leaves out the limit."""
        return newcombe(Estimate(*(self.min_ratio * part for part in self.first)), self.second)

    @property
    def swapped(self) -> "RatioLimit":
        return RatioLimit(self.second, self.first, self.min_ratio)


def tolerances(keys: pl.DataFrame, spec: Spec) -> Floats:
    """Return the tolerance of each row's attribute."""
    own = {name: spec.tolerance_of(name) for name in spec.attributes}
    return keys["attribute"].replace_strict(own, default=spec.tolerance, return_dtype=pl.Float64).to_numpy()


def ratio_metric(metric: Metric) -> Metric:
    """Return the rate whose ratio is judged. A complement has another ratio, but must get the same verdict."""
    return METRICS.get(metric.restates or "", metric)


def ratio_limit(
    metric: Metric, first: CountArrays, second: CountArrays, alpha: Floats | float, min_ratio: float | None
) -> RatioLimit | None:
    if not (min_ratio and metric.is_rate):
        return None
    estimator = RateEstimator(ratio_metric(metric))
    return RatioLimit(estimator.estimate(first, alpha), estimator.estimate(second, alpha), min_ratio)


def excess(gap: Estimate, tolerance: Floats | float, limit: RatioLimit | None = None) -> Estimate:
    """Return how far the gap lies over the tighter limit: `beyond` if the low end is over 0, `within` if neither is."""
    over = Estimate(*(part - tolerance for part in gap))
    return Estimate(*map(np.maximum, over, limit.excess)) if limit else over


def excesses(gap: Estimate, tolerance: Floats | float, limit: RatioLimit | None = None) -> Estimate:
    """Return the excess over each limit in each direction, along a new first axis."""
    each = [excess(gap, tolerance), excess(Estimate(-gap.value, -gap.high, -gap.low), tolerance)]
    each += [limit.excess, limit.swapped.excess] if limit else []
    return Estimate(*map(np.stack, zip(*each, strict=True)))


def verdicts(
    gap: Estimate, assessable: Flags, tolerance: Floats | float, limit: RatioLimit | None = None
) -> NDArray[np.str_]:
    over = excesses(gap, tolerance, limit)
    return np.select(
        [~assessable | np.isnan(gap.low), (over.low > 0).any(0), (over.high <= 0).all(0)],
        [Verdict.NOT_ASSESSABLE, Verdict.BEYOND, Verdict.WITHIN],
        Verdict.INCONCLUSIVE,
    )
