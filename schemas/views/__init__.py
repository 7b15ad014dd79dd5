"""The views of `metrics.duckdb`. The publisher, the report and the docs all read these definitions."""

from typing import Any

from equita.schemas.views import (
    causes,
    conclusion,
    counts,
    data_quality,
    decision_parts,
    follow_up,
    like_cases,
    loading,
    loops,
    measures,
    monitoring,
    remedies,
    runs,
)
from equita.schemas.views.view import View

PUBLISHED: dict[str, View[Any]] = {
    view.name: view
    for module in (
        conclusion,
        counts,
        measures,
        like_cases,
        decision_parts,
        monitoring,
        loops,
        causes,
        follow_up,
        remedies,
        loading,
        data_quality,
        runs,
    )
    for view in module.VIEWS
}
