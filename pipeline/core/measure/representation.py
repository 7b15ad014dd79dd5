"""The `representation` view: each group's share of the log, beside its share of the population."""

import polars as pl

from equita.pipeline.core.measure.count_arrays import with_columns
from equita.pipeline.core.measure.intervals import Repetition, wilson
from equita.schemas.counts import Counts
from equita.schemas.spec import Spec
from equita.schemas.text import fold
from equita.schemas.views.measures import REPRESENTATION
from equita.schemas.views.view import GROUP_KEY, KEY
from equita.schemas.vocabulary import ALPHA, UNDECLARED

_PAIRS, _MOVED = "selection_rate.pairs", "selection_rate.moved_cases"


def representation(counts: Counts, spec: Spec) -> pl.DataFrame:
    """Return a row for each group, even for one that is in the population and not in the log."""
    frames = [REPRESENTATION.frame()]
    for attribute, stated in spec.attributes.items():
        if not stated.population:
            continue
        spelled = {fold(name): name for name in counts.groups.filter(attribute=attribute)["group_name"]}
        population = pl.DataFrame(
            {
                "group_name": [spelled.get(fold(name), name) for name in stated.population],
                "population_share": list(stated.population.values()),
            }
        )
        logged = counts.group_counts.filter(pl.col("group_name") != UNDECLARED, attribute=attribute)
        sums = [name for name in ("n", _PAIRS, _MOVED) if name in logged.columns]
        rows = (
            logged.select(KEY)
            .unique()
            .join(population, how="cross")
            .join(logged.select(*GROUP_KEY, *sums), on=GROUP_KEY, how="full", coalesce=True, nulls_equal=True)
            .with_columns(pl.col(sums).fill_null(0), declared=pl.col("n").sum().over(KEY))
        )
        share = wilson(rows["n"].to_numpy(), rows["declared"].to_numpy(), ALPHA, _repetition(rows))
        rows = with_columns(rows, log_share=share.value, ci_low=share.low, ci_high=share.high)
        frames.append(REPRESENTATION.conform(rows.with_columns(ratio=pl.col("log_share") / pl.col("population_share"))))
    return pl.concat(frames)


def _repetition(rows: pl.DataFrame) -> Repetition | None:
    """How the people come back, for the rate whose numerator is a group's cases and denominator all declared ones."""
    if _PAIRS not in rows.columns:
        return None
    declared, own = pl.col("declared"), pl.col(_PAIRS)
    share, others = pl.col("n") / declared, own.sum().over(KEY) - own
    # Pairs across two of the other groups are not counted: each moved case is given one more case of its person.
    moved = pl.col(_MOVED).sum().over(KEY) - pl.col(_MOVED)
    others += pl.when(pl.len().over(KEY) > 2).then(moved * (1 + (own + others) / declared)).otherwise(0)
    excess = pl.when(share.is_between(0, 1, "none")).then(own * (1 - share) / share + others * share / (1 - share))
    sums = rows.select(declared.cast(pl.Float64), pairs=own + others, excess=excess.otherwise(own + others))
    return Repetition.from_sums(*sums.to_numpy().T)
