"""The additive counts that every other figure is a function of."""

from equita.schemas.views.view import ATTRIBUTE, GROUP_KEY, GROUP_NAME, WINDOW, Column, View

_CELLS = {
    "n": Column("BIGINT", "Cases"),
    "selected": Column("BIGINT", "Cases whose decision was yes"),
    "tp": Column("BIGINT", "Yes, and what yes predicts came true"),
    "fp": Column("BIGINT", "Yes, and what yes predicts did not come true"),
    "fn": Column("BIGINT", "No, and what yes predicts came true"),
    "tn": Column("BIGINT", "No, and what yes predicts did not come true"),
}

GROUP_COUNTS = View(
    "group_counts",
    "Cases by window and group; n = tp + fp + fn + tn + pending + unobserved. A group with no case has no row. "
    "A probability with higher_means = 'no' is summed as 1 - score; other scores as they are",
    GROUP_KEY
    | _CELLS
    | {
        "pending": Column("BIGINT", "Cases whose outcome is not mature yet"),
        "unobserved": Column("BIGINT", "Cases whose decision hides the outcome, or mature with none recorded"),
        "pending_selected": Column("BIGINT", "Pending cases whose decision was yes"),
        "unobserved_selected": Column("BIGINT", "Unobserved cases whose decision was yes"),
        "immature": Column("BIGINT", "Cases still inside the horizon: the pending ones, and as young unobserved ones"),
        "scored": Column("BIGINT", "Cases with a score"),
        "score_sum": Column("DOUBLE", "Sum of their scores"),
        "scored_positive": Column("BIGINT", "Positives (tp + fn) with a score"),
        "score_sum_positive": Column("DOUBLE", "Sum of the positives' scores"),
        "score_squares_positive": Column("DOUBLE", "Sum of the positives' squared scores"),
        "scored_negative": Column("BIGINT", "Negatives (fp + tn) with a score"),
        "score_sum_negative": Column("DOUBLE", "Sum of the negatives' scores"),
        "score_squares_negative": Column("DOUBLE", "Sum of the negatives' squared scores"),
        "scored_tp": Column("BIGINT", "True positives with a score"),
        "score_sum_tp": Column("DOUBLE", "Sum of the true positives' scores"),
        "scored_fp": Column("BIGINT", "False positives with a score"),
        "score_sum_fp": Column("DOUBLE", "Sum of the false positives' scores"),
        "explored": Column("BIGINT", "Cases that got their yes by lottery"),
        "explored_positive": Column("BIGINT", "Lottery cases that are true positives"),
        "explored_negative": Column("BIGINT", "Lottery cases that are false positives"),
        "explored_scored": Column("BIGINT", "Lottery cases with an outcome and a score"),
        "explored_score_sum": Column("DOUBLE", "Sum of their scores"),
        "reported": Column("BIGINT", "Mature cases whose outcome's yes came by a channel that ignores the decision"),
    },
)

SCORE_COUNTS = View(
    "score_counts",
    "Cases with a score, by band: tenths of a probability, single values of a short scale, else narrow bands",
    GROUP_KEY
    | {
        "score_low": Column("DOUBLE", "Lower edge of the band, included"),
        "score_high": Column("DOUBLE", "Upper edge, excluded but for the last band; score_low for a single value"),
        "n": _CELLS["n"],
        "selected": _CELLS["selected"],
        "labelled": Column("BIGINT", "Cases with an outcome"),
        "positives": Column("BIGINT", "Positives among them"),
        "score_sum": Column("DOUBLE", "Sum of the scores of the cases with an outcome"),
    },
)

SEGMENT_COUNTS = View(
    "segment_counts",
    "Cases by window, group and log.segment",
    GROUP_KEY | {"segment": Column("VARCHAR", "The stratum; a blank one is 'non dichiarato'")} | _CELLS,
)

MODEL_VERSIONS = View(
    "model_versions",
    "The model versions that decided in each window",
    WINDOW
    | {
        "model_version": Column("VARCHAR", "The version, as the log spells it"),
        "n": _CELLS["n"],
        "first_day": Column("DATE", "Its first decision in the window"),
        "last_day": Column("DATE", "Its last decision in the window"),
    },
)

GROUPS = View(
    "groups",
    "Every group of the log, once",
    ATTRIBUTE
    | GROUP_NAME
    | {
        "is_reference": Column("BOOLEAN", "Whether gaps are measured from this group; true for one per attribute"),
        "first_day": Column("DATE", "The group's first decision; NULL without log.time"),
        "last_day": Column("DATE", "The group's last decision; NULL without log.time"),
    },
)

INTERSECTION_PARTS = View(
    "intersection_parts",
    "What each group of an intersection is made of, one row per part",
    ATTRIBUTE
    | GROUP_NAME
    | {
        "part_attribute": Column("VARCHAR", "One of the crossed attributes"),
        "part_group": Column("VARCHAR", "The group of that attribute"),
    },
)

VIEWS = (GROUP_COUNTS, SCORE_COUNTS, SEGMENT_COUNTS, MODEL_VERSIONS, GROUPS, INTERSECTION_PARTS)
