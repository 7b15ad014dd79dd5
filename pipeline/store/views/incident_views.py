"""Build the published views of the incidents, their causes, gaps and decisions from the register."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import polars as pl

from equita.pipeline.core.monitor.alert_spans import GAP_KINDS, AlertRow, is_mend, is_on_a_part
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.register.renewals import IN_FORCE
from equita.schemas.alerts import Kind, Status
from equita.schemas.follow_up import FINDING
from equita.schemas.views.causes import ALERT_CAUSES, INCIDENTS
from equita.schemas.views.follow_up import INCIDENT_ACTIONS, INCIDENT_GAPS
from equita.schemas.views.view import Tables


def incident_views(store: Store, alerts: Sequence[AlertRow]) -> Tables:
    actions = store.frame("FROM incident_actions ORDER BY id")
    withdrawn = pl.col("id").is_in(actions["withdraws"].drop_nulls().implode())
    tables = {
        ALERT_CAUSES.name: ALERT_CAUSES.conform(store.frame("FROM alert_causes ORDER BY alert, dimension, level")),
        INCIDENT_ACTIONS.name: INCIDENT_ACTIONS.conform(actions.with_columns(withdrawn=withdrawn)),
        INCIDENT_GAPS.name: INCIDENT_GAPS.conform(store.frame("FROM incident_gaps ORDER BY incident, NOT leads, key")),
    }
    members: dict[int, list[AlertRow]] = defaultdict(list)
    for alert in alerts:
        members[alert["incident"]] += [] if is_mend(alert) else [alert]
    accepted = dict(store.rows(f"SELECT incident, until FROM ({IN_FORCE})"))
    rows = []
    for row in store.frame("FROM incidents WHERE merged_into IS NULL ORDER BY id").to_dicts():
        number, until = row["id"], accepted.get(row["id"])
        status = Status.CLOSED if row["closed_on"] else Status.ACCEPTED if until else Status.OPEN
        about = _from_alerts(members[number], tables) if members[number] else _from_gaps(number, tables)
        rows.append(row | about | {"status": status, "accepted_until": until, "resolved": bool(row["resolved"])})
    return tables | {INCIDENTS.name: INCIDENTS.frame(rows)}


def _from_gaps(incident: int, tables: Tables) -> dict[str, Any]:
    gaps = INCIDENT_GAPS.rows(tables, incident=incident)
    return {
        "kind": FINDING,
        **{name: getattr(gaps[0], name) for name in ("attribute", "group_name", "dimension", "level")},
        "raised_in": min(filter(None, (gap.raised_in for gap in gaps)), default=None),
        "metrics": ", ".join(dict.fromkeys(gap.metric for gap in gaps if gap.metric)) or None,
    }


def _from_alerts(alerts: Sequence[AlertRow], tables: Tables) -> dict[str, Any]:
    supported = [alert for alert in alerts if not alert["unloaded_file"]] or alerts
    current = [alert for alert in supported if alert["status"] == Status.OPEN] or supported
    # A loop comes first even as a secondary alert, or nobody would be shown its evidence.
    main = min(
        current,
        key=lambda a: (a["kind"] != Kind.FEEDBACK_LOOP, _is_echo(a), _gravity(a), is_on_a_part(a), a["id"]),
    )
    # The cause is read beside the main alert, so it must be of the same gap. A drift says best where a change is.
    same_gap = [alert for alert in current if _gap(alert) == _gap(main)]
    clearest = sorted(same_gap, key=lambda alert: (alert["kind"] != Kind.DRIFT, _gravity(alert), alert["id"]))
    causes = next((rows for alert in clearest if (rows := ALERT_CAUSES.rows(tables, alert=alert["id"]))), ())
    return {
        "kind": min(current, key=_gravity)["kind"],
        "attribute": main["attribute"],
        "group_name": main["group_name"],
        "raised_in": min(filter(None, (alert["raised_in"] for alert in supported)), default=None),
        "main_alert": main["id"],
        "metrics": ", ".join(dict.fromkeys(alert["metric"] for alert in (main, *current) if alert["metric"])) or None,
        "cause_alert": causes[0].alert if causes else None,
    }


def _gap(alert: AlertRow) -> tuple[str | None, ...]:
    return alert["attribute"], alert["group_name"], alert["reference"], alert["metric"]


def _is_echo(alert: AlertRow) -> bool:
    return bool(alert["subject"]) and alert["subject"][1] != (alert["attribute"] or "")


def _gravity(alert: AlertRow) -> int:
    """0 for the gravest kind."""
    return GAP_KINDS.index(alert["kind"]) if alert["kind"] in GAP_KINDS else len(GAP_KINDS)
