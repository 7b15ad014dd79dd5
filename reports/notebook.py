"""A result of the Python API as HTML for a notebook: its verdicts, a chart of the groups' rates, and its warnings."""

from collections.abc import Mapping, Sequence

import jinja2

from equita.schemas.general_settings import Policy
from equita.schemas.views.measures import CriterionVerdict, GroupMetric
from equita.schemas.views.whole_decision import MetricVerdict


def write_notebook_html(
    verdicts: Sequence[CriterionVerdict],
    watched: Sequence[MetricVerdict],
    charts: Mapping[tuple[str, str, int], Sequence[GroupMetric]],
    policy: Policy,
    warnings: Sequence[str],
) -> str:
    """`charts` has the rates to draw, by attribute, metric and the number of groups that are too small to draw."""
    loader = jinja2.PackageLoader("equita.templates", "")
    template = jinja2.Environment(loader=loader, autoescape=True).get_template("notebook.html.j2")
    return template.render(
        verdicts=verdicts, watched=watched, charts=charts, tolerance=policy.tolerance, warnings=warnings
    )
