"""Record what people do about alerts and incidents in the store's register, and publish it again."""

import getpass
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from typing import Any, NamedTuple

from equita.pipeline.runner.concluding import concluded_again
from equita.pipeline.runner.publish import publish, read_published
from equita.pipeline.store import Store, open_store
from equita.pipeline.store.register import actions
from equita.pipeline.store.register.alert_register import close_alerts
from equita.pipeline.store.register.incidents import assign_incident, open_alerts_of
from equita.schemas.errors import UsageError
from equita.schemas.settings import Settings


class Decision(NamedTuple):
    """As it is given. `by` defaults to the login name, and `on` to today."""

    incident: int
    note: str | None
    by: str | None = None
    on: date | None = None


def close(settings: Settings, ids: Sequence[int], note: str, closed_by: str | None = None) -> None:
    note, closed_by = _note(note), _name(closed_by, "--by") or _login_name()
    with _changing_register(settings) as store:
        close_alerts(store, ids, note, settings.today(), closed_by)


def close_incidents(settings: Settings, ids: Sequence[int], note: str, closed_by: str | None = None) -> list[int]:
    """Close all of them or none, and return the alerts that closed with them."""
    note, closed_by = _note(note), _name(closed_by, "--by") or _login_name()
    with _changing_register(settings) as store:
        alerts = open_alerts_of(store, ids)
        close_alerts(store, alerts, note, settings.today(), closed_by, incidents=ids)
    return alerts


def assign(settings: Settings, incident: int, owner: str | None, due_on: date | None) -> None:
    if not ((owner := _name(owner, "--owner")) or due_on):
        raise UsageError("there is nothing to assign. Give --owner, --due or both.")
    with _changing_register(settings) as store:
        assign_incident(store, incident, owner, due_on)


def accept(settings: Settings, decision: Decision, until: date) -> None:
    decided = _checked(decision, settings)
    with _changing_register(settings) as store:
        actions.accept(store, decided, until)


def remedy(settings: Settings, decision: Decision, applied_on: date | None) -> None:
    decided = _checked(decision, settings)
    if applied_on and applied_on > settings.today():
        raise UsageError(
            f"--applied {applied_on} has not come yet. Record the remedy without it, and add the day once it has taken "
            f"effect. For a deadline: equita incidents assign {decision.incident} --due {applied_on}"
        )
    with _changing_register(settings) as store:
        actions.remedy(store, decided, applied_on)


def withdraw(settings: Settings, decision: Decision, action: int | None) -> dict[str, Any]:
    """Return the decision that was taken back."""
    decided = _checked(decision, settings)
    with _changing_register(settings) as store:
        return actions.withdraw(store, decided, action)


@contextmanager
def _changing_register(settings: Settings) -> Iterator[Store]:
    read_published(settings, "incidents", "follow_up")  # with nothing published, fail before a store is created
    with open_store(settings) as store:
        published = read_published(settings)
        yield store
        publish(settings, concluded_again(store, published, settings))


def _checked(decision: Decision, settings: Settings) -> actions.Decided:
    if decision.on and decision.on > settings.today():
        raise UsageError(f"--on {decision.on} has not come yet. Give the day on which the decision was taken.")
    note, by = None if decision.note is None else _note(decision.note), _name(decision.by, "--by") or _login_name()
    return actions.Decided(decision.incident, note, by, decision.on, settings.today())


def _note(note: str) -> str:
    if not note.strip():
        raise UsageError("--note is blank. Say what was found and decided: the register keeps it.")
    return note.strip()


def _name(name: str | None, flag: str) -> str | None:
    if name is not None and not name.strip():
        raise UsageError(f"{flag} is blank. Name a person or an office.")
    return name and name.strip()


def _login_name() -> str | None:
    try:
        return getpass.getuser()
    except (OSError, KeyError):  # a container's user may have no name
        return None
