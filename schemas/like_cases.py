"""The limits and the scale that counting, measuring and wording share for the gap between like cases."""

from typing import TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

# Of `coverage`: under the first there is no figure, and under the second the report says that few cases are alike.
MIN_ALIKE, FEW_ALIKE = 0.1, 0.5
STAND_IN_AUC = 0.75  # a factor that tells two groups apart so well by itself stands in for the group

_Bias = TypeVar("_Bias", NDArray[np.float64], pl.Expr)


def robustness_value(bias: _Bias) -> _Bias:
    """The share of what the factors leave, of both the group and the value, that one more needs to give this bias.

    `bias` is in units of the value's spread over the group's, both net of the factors (Cinelli and Hazlett, 2020).
    """
    return ((bias**4 + 4 * bias**2) ** 0.5 - bias**2) / 2
