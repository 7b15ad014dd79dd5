"""Close alerts and incidents, or assign an incident, in the store's register, and publish it again."""

import getpass
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date

from equita.pipeline.runner.concluding import concluded_again
from equita.pipeline.runner.publish import publish, read_published
from equita.pipeline.store import Store, open_store
from equita.pipeline.store.register.alert_register import close_alerts
from equita.pipeline.store.register.incidents import assign_incident, open_alerts_of
from equita.pipeline.store.views.alert_views import monitoring_views
from equita.reports.english import with_words
from equita.schemas.errors import UsageError
from equita.schemas.settings import Settings


def close(settings: Settings, ids: Sequence[int], note: str, closed_by: str | None = None) -> None:
    note, closed_by = _note(note), _name(closed_by, "--by") or _login_name()
    with _changing_register(settings) as store:
        close_alerts(store, ids, note, settings.today(), closed_by)


def close_incidents(settings: Settings, ids: Sequence[int], note: str, closed_by: str | None = None) -> list[int]:
    """Close all of them or none, and return the alerts that closed with them."""
    note, closed_by = _note(note), _name(closed_by, "--by") or _login_name()
    with _changing_register(settings) as store:
        alerts = open_alerts_of(store, ids)
        close_alerts(store, alerts, note, settings.today(), closed_by)
    return alerts


def assign(settings: Settings, incident: int, owner: str | None, due_on: date | None) -> None:
    if not ((owner := _name(owner, "--owner")) or due_on):
        raise UsageError("there is nothing to assign. Give --owner, --due or both.")
    with _changing_register(settings) as store:
        assign_incident(store, incident, owner, due_on)


@contextmanager
def _changing_register(settings: Settings) -> Iterator[Store]:
    read_published(settings, "alerts")  # with nothing published, fail before a store is created
    with open_store(settings) as store:
        yield store
        views = with_words(monitoring_views(store, settings), settings.spec)
        changed = {name: views[name] for name in ("alerts", "incidents", "alert_causes")}
        publish(settings, concluded_again(read_published(settings) | changed, settings))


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
