"""What policy.adjust_for adds: the sums behind the gaps between like cases, and each factor's part in a gap."""

from dataclasses import dataclass
from typing import Annotated

from equita.schemas.views.view import GROUP_KEY, GroupWindowRow, View

_Factor = Annotated[str, "A column of policy.adjust_for, or log.segment, or log.time"]


@dataclass(frozen=True)
class _SideRow(GroupWindowRow):
    other: Annotated[str | None, "The group that it is weighted to be like"]
    metric: Annotated[str | None, "selection_rate, stage:COLUMN or amount:COLUMN"]
    cases: Annotated[float | None, "The cases that those drawn stand for"]


@dataclass(frozen=True)
class LikeSum(_SideRow):
    """Each group's cases, weighted to be like another's. The sums add up over windows; adjusted_gaps has the gaps."""

    sampled: Annotated[int | None, "The cases drawn"]
    total: Annotated[float | None, "Their yeses or amounts, as an estimate for all cases"]
    weight: Annotated[float | None, "Sum of the overlap weights"]
    weight_squares: Annotated[float | None, "Sum of their squares"]
    weighted_total: Annotated[float | None, "Sum of weight times value"]
    weighted_expected: Annotated[float | None, "Sum of weight times the value that the factors predict"]
    residual_squares: Annotated[float | None, "Sum of the squared residuals"]
    variance: Annotated[float | None, "Sum of the squares of weight times residual"]
    excess: Annotated[float | None, "What people who come back within the window add to variance"]
    absent: Annotated[int, "1 in a row with no sums, which says that rows are archived or counted in the source"]


@dataclass(frozen=True)
class LikeFactorSum(_SideRow):
    """The same cases, by factor. The sums add up over windows; gap_factors has the parts."""

    factor: _Factor
    total: Annotated[float, "Sum of what the factor adds to each case's predicted value"]
    strength: Annotated[float, "Its strength, times cases"]
    auc: Annotated[float, "Its AUC, times cases"]


@dataclass(frozen=True)
class GapFactor(GroupWindowRow):
    """Each factor's part in a gap of adjusted_gaps. The parts add up to raw_gap minus gap, in whatever order the
    factors are listed. log.time has a row only where its part is notable."""

    reference: Annotated[str, "The group that the gap is measured from"]
    metric: Annotated[str, "selection_rate, stage:COLUMN or amount:COLUMN"]
    factor: _Factor
    explained: Annotated[float, "The part of raw_gap that it explains, with the gap's sign and unit"]
    share_of_gap: Annotated[float | None, "explained / raw_gap"]
    strength: Annotated[float, "How strong it is beside the others, on the scale of adjusted_gaps.robustness"]
    auc: Annotated[float, "How well it tells the two groups apart by itself: 0.5 not at all, 1 perfectly"]
    stands_in: Annotated[bool, "Whether that is 0.75 or more, so that adjusting for it partly adjusts for the group"]


PAIR_KEY = (*GROUP_KEY, "other", "metric")
LIKE_SUMS = View("like_sums", LikeSum)
LIKE_FACTOR_SUMS = View("like_factor_sums", LikeFactorSum)
GAP_FACTORS = View("gap_factors", GapFactor)

VIEWS = (GAP_FACTORS, LIKE_SUMS, LIKE_FACTOR_SUMS)
