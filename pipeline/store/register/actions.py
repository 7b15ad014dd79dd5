"""Record what people decide about an incident: to accept its gap, to remedy it, or to take a decision back."""

from datetime import date
from typing import Any, NamedTuple

from equita.pipeline.core.monitor.alert_spans import GAP_KINDS
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.register.incidents import check_open
from equita.pipeline.store.register.renewals import STANDING
from equita.schemas.errors import UsageError
from equita.schemas.follow_up import Action


class Decided(NamedTuple):
    """What every decision records. The names are columns of `incident_actions`."""

    incident: int
    note: str | None
    decided_by: str | None
    decided_on: date | None  # None for today
    recorded_on: date


def accept(store: Store, decided: Decided, until: date) -> None:
    """A later acceptance takes the place of an earlier one."""
    check_open(store, decided.incident)
    has_gap = """SELECT 1 FROM alerts WHERE incident = $id AND list_contains($kinds, kind)
                 UNION ALL SELECT 1 FROM incident_gaps WHERE incident = $id"""
    if not store.value(has_gap, id=decided.incident, kinds=list(map(str, GAP_KINDS))):
        raise UsageError(
            f"incident {decided.incident} is about the data, and has no gap to accept. "
            f"If it is harmless: equita incidents close {decided.incident} --note TEXT"
        )
    if until <= (day := decided.decided_on or decided.recorded_on):
        raise UsageError(f"--until {until} is not after the decision, of {day}. For an earlier decision, give --on.")
    size = store.value("SELECT gap FROM incident_gaps WHERE incident = $id AND leads", id=decided.incident)
    _record(store, Action.ACCEPT, decided, until=until, accepted_gap=size)


def remedy(store: Store, decided: Decided, applied_on: date | None) -> None:
    """Record a remedy. If the last one still lacks its day, this adds it, unless it was decided on another day."""
    check_open(store, decided.incident)
    last = _last(store, decided.incident, Action.REMEDY)
    if applied_on and last and not last["applied_on"] and decided.decided_on in (None, last["decided_on"]):
        with store.transaction():
            store.execute(
                "UPDATE incident_actions SET applied_on = $day, applied_note = nullif($note, note) WHERE id = $id",
                day=applied_on,
                note=decided.note,
                id=last["id"],
            )
    elif decided.note:
        _record(store, Action.REMEDY, decided, applied_on=applied_on)
    else:
        raise UsageError(
            f"--note is missing, and incident {decided.incident} has no remedy that waits for its day. "
            "Say what was decided: the report prints it."
        )


def withdraw(store: Store, decided: Decided, action: int | None) -> dict[str, Any]:
    """Take back this decision, or else the incident's last, and return it. A closed incident's may be mistaken too."""
    if not (taken := _last(store, decided.incident, number=action)):
        which = f"decision {action}" if action else "decision"
        raise UsageError(
            f"incident {decided.incident} has no {which} to withdraw, so nothing was changed. "
            "To list them: equita incidents --all"
        )
    _record(store, Action.WITHDRAW, decided, withdraws=taken["id"])
    return taken


def _last(
    store: Store, incident: int, action: Action | None = None, number: int | None = None
) -> dict[str, Any] | None:
    rows = store.frame(f"FROM ({STANDING}) WHERE incident = $id ORDER BY id DESC", id=incident).to_dicts()
    return next((row for row in rows if action in (None, row["action"]) and number in (None, row["id"])), None)


def _record(store: Store, action: Action, decided: Decided, **more: object) -> None:
    row = decided._asdict() | more | {"action": action, "decided_on": decided.decided_on or decided.recorded_on}
    with store.transaction():
        row["id"] = store.value("SELECT coalesce(max(id), 0) + 1 FROM incident_actions")
        store.insert("incident_actions", row)
