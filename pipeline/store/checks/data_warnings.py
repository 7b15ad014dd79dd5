"""The table `data_warnings`: keep each load's warnings, and tell which of them still hold."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict

from equita.pipeline.store.db.store import Store
from equita.schemas.data_warnings import DataWarning, WarningKind

# The loads that the figures still rest on: not one whose rows a later version repeats, or other files have replaced.
_LOADS_IN_USE = """
    SELECT id, held_by, kind FROM loads AS this WHERE status = 'loaded'
        AND NOT EXISTS (FROM loads AS later WHERE later.series = this.series AND later.id > this.id
            AND later.status = 'loaded'
            AND later.duplicate + later.corrections + later.replaced >= this.accepted + this.duplicate)
        AND (accepted = 0 OR first_day <= (SELECT max(day) FROM archived_days)
            OR id IN (SELECT load_id FROM decisions UNION SELECT load_id FROM outcomes
                UNION SELECT load_id FROM people))
    ORDER BY id"""


def keep_warnings(store: Store, load_id: int, warnings: Iterable[DataWarning]) -> None:
    for warning in warnings:
        store.execute(
            "INSERT INTO data_warnings VALUES ($load, $kind, $message, $rows, $setting, $attribute)",
            load=load_id,
            **asdict(warning) | {"kind": warning.kind.value},
        )


def forget_warnings(store: Store, load_id: int) -> None:
    store.execute("DELETE FROM data_warnings WHERE load_id = $load", load=load_id)


def warnings_of(store: Store, load_id: int) -> list[DataWarning]:
    return _by_load(store).get(load_id, [])


def standing_warnings(store: Store) -> list[tuple[str | None, DataWarning]]:
    """The warnings of the loads still in use, each with its file, or with None if it concerns them all."""
    if not (by_load := _by_load(store)):
        return []
    loads = store.rows(_LOADS_IN_USE)
    found = [(file, warning) for load_id, file, _ in loads for warning in by_load.get(load_id, ())]
    # A value of log.keep may well be absent from some files. It is a slip only if it is in none.
    absent = Counter(warning for _, warning in found if warning.kind == WarningKind.KEEP_MATCHES_NOTHING)
    decision_files = sum(kind == "decisions" for *_, kind in loads)
    return [
        *((None, warning) for warning, files in absent.items() if files == decision_files),
        *((file, warning) for file, warning in found if warning not in absent),
    ]


def _by_load(store: Store) -> dict[int, list[DataWarning]]:
    by_load: dict[int, list[DataWarning]] = {}
    for load_id, kind, *rest in store.rows("FROM data_warnings ORDER BY load_id, kind, attribute, message"):
        by_load.setdefault(load_id, []).append(DataWarning(WarningKind(kind), *rest))
    return by_load
