"""The parts and the sums that `count` needs of a log that is counted in its source."""

from equita.pipeline.core.count.decision_parts import amount_sums
from equita.pipeline.core.count.score_bins import histograms
from equita.schemas.spec import Spec, breakdown_column


def other_parts(spec: Spec, by_group: bool = False) -> list[str]:
    """The names of the parts besides the main one. With `by_group`, only of those that are split by group too."""
    binned = (histogram.name for histogram in histograms(spec) if histogram.by_group or not by_group)
    return [*binned, *map(breakdown_column, range(len(spec.breakdown)))]


def cell_sums(spec: Spec) -> list[str]:
    """The columns that a cell has and a case has not."""
    positions = sorted({f"{histogram.column}_position_sum" for histogram in histograms(spec)})
    scores = ["score_sum", "score_squares", *positions] if spec.score else []
    return [*(["last_day"] if spec.dated else []), *scores, *amount_sums(spec)]
