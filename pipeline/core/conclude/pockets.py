"""Tell a pocket, which is a gap beyond the tolerance in some of the cases, from a gap that repeats another."""

import polars as pl

from equita.schemas.spec import Spec
from equita.schemas.vocabulary import Verdict

PLACE = ["attribute", "metric", "dimension", "level"]
PAIR = ["attribute", "metric", "group_name", "reference", "verdict", "side"]  # `side` is the gap's sign


def pockets_among(gaps: pl.DataFrame, averages: pl.DataFrame, spec: Spec) -> pl.DataFrame:
    """Those beyond while the pair's average is not, in that direction. An intersection's echo of a part is none."""
    gaps = gaps.filter(verdict=Verdict.BEYOND.value).join(averages, PAIR, "anti", maintain_order="left")
    places = set(gaps.select(PLACE).rows())
    is_echo = (
        any((part, *place) in places for part in spec.groupings[attribute] if part != attribute)
        for attribute, *place in gaps.select(PLACE).rows()
    )
    return gaps.remove(pl.Series(is_echo, dtype=pl.Boolean))
