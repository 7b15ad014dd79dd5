"""What each remedy would buy and cost."""

from equita.schemas.views.view import ATTRIBUTE, GROUP_NAME, Column, View

REMEDIES = View(
    "remedies",
    "Each group's rates under each remedy, on held-out cases",
    {
        "remedy": Column("VARCHAR", "none, thresholds, reweighing and so on"),
        "criterion": Column("VARCHAR", "The criterion that the remedy aims at"),
    }
    | ATTRIBUTE
    | GROUP_NAME
    | {
        "selection_rate": Column("DOUBLE", "Share of cases that would get a yes"),
        "tpr": Column("DOUBLE", "Share of positives that would get a yes"),
        "fpr": Column("DOUBLE", "Share of negatives that would get a yes"),
        "ppv": Column("DOUBLE", "Share of positives among those who would get a yes"),
        "accuracy": Column("DOUBLE", "Share of decisions that the outcome would bear out"),
    },
)

VIEWS = (REMEDIES,)
