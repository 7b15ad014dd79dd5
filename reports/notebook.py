"""A result of the Python API as HTML for a notebook: the conclusion and its findings, then each group's figures."""

from collections.abc import Sequence

import jinja2

from equita.reports.english.findings import finding_in_words
from equita.schemas.spec import Spec
from equita.schemas.views import PUBLISHED
from equita.schemas.views.conclusion import CONCLUSION, FINDINGS
from equita.schemas.views.counts import GROUP_COUNTS
from equita.schemas.views.decision_parts import METRIC_VERDICTS
from equita.schemas.views.measures import CRITERIA, GROUP_METRICS
from equita.schemas.views.view import Tables

_MAX_GROUPS = 24  # of an attribute, the largest


def write_notebook_html(tables: Tables, spec: Spec, warnings: Sequence[str]) -> str:
    names = [*spec.shown_metrics * spec.has_decision, *(metric.name for metric in spec.watched)]
    groups = {
        attribute: sorted(GROUP_COUNTS.rows(tables, grain="all", attribute=attribute), key=lambda row: -row.n)
        for attribute in spec.attributes
    }
    figures = {(row.attribute, row.metric, row.group_name): row for row in GROUP_METRICS.rows(tables, grain="all")}
    loader = jinja2.PackageLoader("equita.templates", "")
    return (
        jinja2.Environment(loader=loader, autoescape=True)
        .get_template("notebook.html.j2")
        .render(
            conclusion=CONCLUSION.row(tables),
            findings=[finding_in_words(row) for row in tables[FINDINGS.name].to_dicts()],
            metrics=[spec.metrics[name] for name in dict.fromkeys(names)],
            charted={metric.name for parity in spec.headline for metric in parity.metrics if metric.is_rate},
            groups=groups,
            most=_MAX_GROUPS,
            figures=figures,
            min_cases=spec.min_cases,
            verdicts=[row for row in CRITERIA.rows(tables, grain="all") if row.role != "other"],
            watched=METRIC_VERDICTS.rows(tables, grain="all"),
            views=[name for name in PUBLISHED if tables[name].height],
            warnings=warnings,
        )
    )
