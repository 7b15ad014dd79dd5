"""Build the published monitoring views (alerts, incidents, loop evidence, checks) from the alert register.

The columns that hold sentences are left for `reports.english` to fill.
"""

import polars as pl

from equita.pipeline.core.monitor.candidates import EvidenceItem
from equita.pipeline.core.monitor.check_coverage import logging_advice
from equita.pipeline.core.monitor.loops.loop import rivals
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.views.incident_views import incident_views
from equita.schemas.alerts import LoopSign
from equita.schemas.settings import Settings
from equita.schemas.views.monitoring import ALERTS, LOGGING_ADVICE, LOOP_EVIDENCE, LOOP_RIVALS, MONITOR_CHECKS
from equita.schemas.views.view import Tables


def monitoring_views(store: Store, settings: Settings) -> Tables:
    alerts = store.connection.sql("FROM alerts ORDER BY id").pl().to_dicts()
    items: dict[int, list[EvidenceItem]] = {alert["id"]: [] for alert in alerts}
    for alert_id, evidence, value, threshold in store.rows("FROM loop_evidence ORDER BY rowid"):
        items[alert_id].append(EvidenceItem(LoopSign(evidence), value, threshold))
    checks = store.connection.sql("FROM monitor_checks ORDER BY rowid").pl()
    return incident_views(store, alerts) | {
        ALERTS.name: ALERTS.frame(alerts),
        LOOP_EVIDENCE.name: LOOP_EVIDENCE.frame(
            alert | item._asdict() | {"alert_id": alert["id"], "holds": item.holds}
            for alert in alerts
            for item in items[alert["id"]]
        ),
        LOOP_RIVALS.name: LOOP_RIVALS.frame(
            {"alert_id": alert_id, "rival": rival} for alert_id, own in items.items() for rival in rivals(own)
        ),
        MONITOR_CHECKS.name: MONITOR_CHECKS.conform(checks.with_columns(tested=pl.col("obstacle").is_null())),
        LOGGING_ADVICE.name: LOGGING_ADVICE.frame(
            {"setting": setting, "required": required} for setting, required in logging_advice(settings.spec).items()
        ),
    }
