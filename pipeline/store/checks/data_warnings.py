"""The table `data_warnings`: keep each load's warnings, and tell which of them still hold."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, fields
from typing import NamedTuple

from equita.pipeline.store.db.store import Store
from equita.schemas.data_warnings import DataWarning, WarningKind
from equita.schemas.rows import FileKind

# The loads that the figures still rest on: not one whose rows a later version repeats, or other files have replaced.
_LOADS_IN_USE = """
    SELECT id, held_by, kind FROM loads AS this WHERE status = 'loaded'
        AND NOT EXISTS (FROM loads AS later WHERE later.series = this.series AND later.id > this.id
            AND later.status = 'loaded'
            AND later.duplicate + later.corrections + later.replaced >= this.accepted + this.duplicate)
        AND (accepted = 0 OR archived OR first_day <= (SELECT max(day) FROM archived_days)
            OR id IN (SELECT load_id FROM decisions UNION SELECT load_id FROM outcomes
                UNION SELECT load_id FROM people))
    ORDER BY id"""

_FIELDS = [field.name for field in fields(DataWarning)]  # the table's columns, after load_id


class StandingWarning(NamedTuple):
    warning: DataWarning
    file: str | None = None  # None if it concerns the whole log
    of: FileKind = "decisions"


def keep_warnings(store: Store, load_id: int, warnings: Iterable[DataWarning]) -> None:
    for warning in warnings:
        store.execute(
            f"INSERT INTO data_warnings VALUES ($load, ${', $'.join(_FIELDS)})",
            load=load_id,
            **asdict(warning) | {"kind": warning.kind.value},
        )


def forget_warnings(store: Store, load_id: int) -> None:
    store.execute("DELETE FROM data_warnings WHERE load_id = $load", load=load_id)


def warnings_of(store: Store, load_id: int) -> list[DataWarning]:
    return _by_load(store).get(load_id, [])


def standing_warnings(store: Store) -> list[StandingWarning]:
    """The warnings of the loads still in use."""
    if not (by_load := _by_load(store)):
        return []
    loads = store.rows(_LOADS_IN_USE)
    found = [StandingWarning(warning, file, of) for load_id, file, of in loads for warning in by_load.get(load_id, ())]
    # A value of log.keep may well be absent from some files. It is a slip only if it is in none.
    absent = Counter(warning for warning, *_ in found if warning.kind == WarningKind.KEEP_MATCHES_NOTHING)
    decision_files = sum(kind == "decisions" for *_, kind in loads)
    return [
        *(StandingWarning(warning) for warning, files in absent.items() if files == decision_files),
        *(entry for entry in found if entry.warning not in absent),
    ]


def _by_load(store: Store) -> dict[int, list[DataWarning]]:
    by_load: dict[int, list[DataWarning]] = {}
    for load_id, kind, *rest in store.rows("FROM data_warnings ORDER BY load_id, kind, attribute, message"):
        by_load.setdefault(load_id, []).append(DataWarning(WarningKind(kind), *rest))
    return by_load
