"""The result type that the analyses share, and the fewest cases that a published row may describe."""

from dataclasses import dataclass, field
from datetime import date
from typing import Any

from equita.schemas.spec import Spec
from equita.schemas.views.remedies import RemedyObstacle

ViewRows = dict[str, list[dict[str, Any]]]  # by view name


@dataclass(frozen=True)
class AnalysisResult:
    """One analysis's row of the `mitigation` view, and its rows of the other views."""

    reason: RemedyObstacle | None = None
    basis: str | None = None
    cases: int | None = None
    sampled: int | None = None
    rows: ViewRows = field(default_factory=dict)
    first_day: date | None = None
    last_day: date | None = None
    model_versions: int | None = None


def min_row_cases(spec: Spec) -> int:
    """Returns `hide_below`, but at least 5: a sample is smaller than its group, and results outlive an erasure."""
    return max(spec.hide_below, 5)
