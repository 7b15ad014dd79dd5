"""Tries another model's score in place of the logged decisions, on the cases that have it."""

import numpy as np
import polars as pl

from equita.pipeline.core.remedies.comparison import Trial
from equita.pipeline.core.remedies.evaluation import Predictions
from equita.pipeline.core.remedies.same_share import cut_at_logged_share
from equita.pipeline.core.remedies.sample import Sample
from equita.pipeline.core.remedies.weighted_cases import WeightedCases
from equita.schemas.spec import ScoreSpec
from equita.schemas.views.remedies import RemedyObstacle

_STANDARD_ERRORS = 3


def challenger_obstacle(sample: Sample, column: str, score: ScoreSpec) -> RemedyObstacle | None:
    """Returns why the column cannot be a score in the direction of [score]."""
    if not sample.rows.height:
        return RemedyObstacle.NO_CHALLENGER
    if sample.rows[column].n_unique() == 1:
        return RemedyObstacle.ONE_VALUE
    ranks = pl.col(column).rank() * (1 if score.higher_means == "yes" else -1)
    agreement = sample.rows.select(pl.corr(ranks, pl.col("selected").cast(pl.Float64))).item()
    return RemedyObstacle.REVERSED if agreement < -_STANDARD_ERRORS / sample.rows.height**0.5 else None


def challenger_trial(remedy: str, logged: pl.Series, cases: WeightedCases, score: ScoreSpec) -> Trial:
    """`logged` has the challenger's score for each row. If all lie between 0 and 1, they are probabilities."""
    sign, values = 1 if score.higher_means == "yes" else -1, logged.to_numpy()
    is_probability = bool(((values >= 0) & (values <= 1)).all())
    cut = cut_at_logged_share(sign * values, cases)
    oriented = np.round(1 - values, 15) if is_probability and sign < 0 else sign * values
    return Trial(remedy, Predictions(cut.chance, oriented, is_probability), threshold=sign * cut.rank)
