"""Word alerts, causes and findings in English, for SQL, the terminal and notices."""

import polars as pl

from equita.reports.english.alerts import describe
from equita.reports.english.causes import describe_causes
from equita.schemas.alerts import Advice
from equita.schemas.spec import Spec
from equita.schemas.views.causes import ALERT_CAUSES, INCIDENTS, Incident
from equita.schemas.views.monitoring import ALERTS, LOGGING_ADVICE
from equita.schemas.views.view import Tables

_BENEFITS = {
    Advice.TIME: "Drift and loops show only over time",
    Advice.SCORE: "A loop shows in scores that part from the outcomes",
    Advice.OUTCOME: "A loop shows in scores that part from the outcomes",
    Advice.MODEL_VERSION: "A loop moves the scores at each retraining, and other drift does not",
    Advice.PROBABILITY: "Points are matched to the log's first months, so a loop that had settled by then goes unseen",
    Advice.OUTCOME_TIME: "Outcomes that arrive late could no longer pass for drift",
    Advice.LOTTERY: "A few yeses by lottery show the outcomes that refusals hide",
    Advice.REPORTS: "Reports that ignore the decision show loops that act on the recording, or that settled long ago",
    Advice.SHADOW: "With the score of a model that is never retrained, a loop shows in months instead of a year or "
    "more, even if it is weak, the log small or the retraining yearly",
}


def with_words(tables: Tables, spec: Spec) -> Tables:
    """The register's views, with the columns that hold sentences."""
    details = [describe(alert, tables, spec) for alert in ALERTS.rows(tables)]
    causes = [cause_of(incident, tables, spec) for incident in INCIDENTS.rows(tables)]
    return tables | {
        ALERTS.name: tables[ALERTS.name].with_columns(detail=pl.Series(details, dtype=pl.String)),
        INCIDENTS.name: tables[INCIDENTS.name].with_columns(cause=pl.Series(causes, dtype=pl.String)),
        LOGGING_ADVICE.name: tables[LOGGING_ADVICE.name].with_columns(benefit=pl.col("setting").replace(_BENEFITS)),
    }


def cause_of(incident: Incident, tables: Tables, spec: Spec) -> str | None:
    if not (alert := ALERTS.row(tables, id=incident.cause_alert) if incident.cause_alert else None):
        return None
    causes = ALERT_CAUSES.rows(tables, alert=alert.id)
    return " ".join(describe_causes(causes, spec.metric(alert.metric or ""), spec.hide_below)) or None
