"""What the monitor found."""

from equita.schemas.views.view import Column, View

ALERTS = View(
    "alerts",
    "The alert register",
    {
        "id": Column("BIGINT", "The number that `equita alerts close` takes"),
        "kind": Column("VARCHAR", "level, drift, feedback_loop, data_quality or no_data"),
        "attribute": Column("VARCHAR", "The attribute; NULL for an alert on the whole log"),
        "group_name": Column("VARCHAR", "The group; NULL for an alert on no single group"),
        "metric": Column("VARCHAR", "The metric"),
        "shape": Column("VARCHAR", "step, gradual, or NULL while not known"),
        "raised_in": Column("DATE", "Start of the newest decision window in the evidence that first sufficed"),
        "status": Column("VARCHAR", "open or closed"),
        "detail": Column("VARCHAR", "The evidence"),
    },
)

VIEWS = (ALERTS,)
