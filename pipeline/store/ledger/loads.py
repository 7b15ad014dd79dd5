"""`Load` and the table `loads`: one record for each file that was loaded or refused, with its row counts."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from datetime import date
from itertools import takewhile
from pathlib import Path
from typing import Literal

import polars as pl

from equita.pipeline.store.db.store import Store
from equita.pipeline.store.ledger.sources import first_version_id, locate
from equita.pipeline.store.register.alert_register import mark_unloaded
from equita.schemas.data_warnings import DataWarning, WarningKind
from equita.schemas.errors import InputRefused
from equita.schemas.rows import QUERY_NAMES, FileKind
from equita.schemas.settings import Settings

ARRIVED = "(SELECT loaded_on FROM loads WHERE loads.id = load_id)"  # SQL for the day on which a row was loaded
GONE = "(SELECT id FROM loads WHERE status = 'superseded')"  # their files were gone when all were last read anew


class HeldBack(InputRefused):
    """A readable file is refused until `run --accept` confirms what it would replace."""


class NoShortcut(InputRefused):
    """A quick way of loading might not give what the usual one does. Its transaction is rolled back."""


@dataclass
class Load:
    """What became of one file. The fields up to `message` are columns of the table `loads`."""

    kind: FileKind
    file: str
    held_by: str  # `file`, or what it was renamed to
    sha256: str | None
    status: Literal["loaded", "refused", "skipped", "superseded", "unloaded"] = "loaded"
    id: int = 0
    series: int = 0  # the id of the load of this file's first version; 0 if refused or unloaded
    loaded_on: date = field(default_factory=date.today)
    received: int = 0
    accepted: int = 0
    duplicate: int = 0
    quarantined: int = 0
    corrections: int = 0
    replaced: int = 0
    first_day: date | None = None
    last_day: date | None = None
    filtered: int = 0
    held_back: bool = False
    confirmed: bool = False  # by `run --accept`
    archived: bool = False  # retention has removed some of its rows
    message: str = ""  # never stored: it may quote a cell
    undecided: int = 0
    last_row: int = 0
    is_partial: bool = False  # a fetch of only the rows from a cursor on
    repeated_rows: int = 0  # its first rows, which the last fetch may have given too
    warnings: list[DataWarning] = field(default_factory=list)

    def warn(self, kind: WarningKind, rows: int | None, message: str, setting: str = "log.delivery") -> None:
        """Note a doubt about the figures, which every run repeats while they rest on this load."""
        self.warnings.append(DataWarning(kind, message, rows, setting))

    @property
    def is_fetch(self) -> bool:
        """Whether the rows came from a query."""
        return self.file == QUERY_NAMES[self.kind]

    @property
    def argument(self) -> str:
        """The file's name, for a command that a message suggests."""
        return shlex.quote(self.held_by)

    @property
    def earlier_versions(self) -> str:
        """SQL for the ids of the loads of this file before this one."""
        return f"(SELECT id FROM loads WHERE series = {self.series} AND id < {self.id})"


_COLUMNS = list(takewhile("message".__ne__, (column.name for column in fields(Load))))


def read_loads(store: Store, where: str) -> list[Load]:
    return [Load(*row) for row in store.rows(f"SELECT {', '.join(_COLUMNS)} FROM loads WHERE {where} ORDER BY id")]


def id_list(loads: Sequence[Load]) -> str:
    """The loads' ids as a list in SQL."""
    return f"({', '.join(str(load.id) for load in loads) or 0})"


def last_version_before(load_id: int, table: str) -> str:
    """SQL for the last load before `load_id` of the file that gave a row of `table`."""
    return f"""(SELECT max(earlier.id) FROM loads AS earlier JOIN loads AS own USING (series)
                WHERE own.id = {table}.load_id AND earlier.id < {load_id})"""


def names_file(given: str, name: str, settings: Settings) -> bool:
    """Whether a command's argument, relative to the working folder or to the settings, means the file `name`."""
    return locate(name, settings).resolve() in (Path(given).resolve(), locate(given, settings).resolve())


def next_load_id(store: Store) -> int:
    return int(store.value("SELECT coalesce(max(id), 0) + 1 FROM loads"))


def new_load(store: Store, kind: FileKind, name: str, sha256: str | None, confirmed: bool) -> Load:
    load_id = next_load_id(store)
    series = first_version_id(store, kind, name) or load_id
    return Load(kind, name, name, sha256, id=load_id, series=series, confirmed=confirmed)


def record(store: Store, load: Load) -> None:
    """Write the load's row, in place of an earlier reading or refusal of the same file."""
    store.execute(
        """DELETE FROM loads WHERE id = $id
           OR (status = 'refused' AND file = $file AND (sha256 = $sha OR sha256 IS NULL))""",
        id=load.id,
        file=load.file,
        sha=load.sha256,
    )
    columns = {name: getattr(load, name) for name in _COLUMNS}
    store.execute(f"INSERT INTO loads ({', '.join(columns)}) VALUES (${', $'.join(columns)})", **columns)


def record_new(store: Store, loads: Sequence[Load]) -> None:
    """Write at once the rows of loads that have none."""
    columns = {name: [getattr(load, name) for load in loads] for name in _COLUMNS}
    store.relation(pl.DataFrame(columns)).select(", ".join(store.connection.table("loads").columns)).insert_into(
        "loads"
    )


def record_refusal(store: Store, load: Load) -> None:
    """Record a refusal. A file that is refused run after run keeps one row, with its latest hash."""
    latest = store.rows("SELECT id, status FROM loads WHERE file = $file ORDER BY id DESC LIMIT 1", file=load.file)
    load.id = latest[0][0] if latest and latest[0][1] == "refused" else next_load_id(store)
    with store.transaction():
        record(store, load)


def is_refused(store: Store, name: str) -> bool:
    return bool(store.value("SELECT arg_max(status, id) = 'refused' FROM loads WHERE file = $name", name=name))


def clear_refusal(store: Store, name: str) -> None:
    """Delete the file's last refusal, once it holds bytes that are loaded again."""
    last = "status = 'refused' AND id = (SELECT max(id) FROM loads WHERE file = $file)"
    if store.value(f"SELECT 1 FROM loads WHERE {last}", file=name):
        with store.transaction():
            store.execute(f"DELETE FROM loads WHERE {last}", file=name)


def record_unload(store: Store, loads: Sequence[Load]) -> None:
    """Leave of these loads only the names and hashes that keep their bytes out, and flag the alerts."""
    ids = id_list(loads)
    store.execute(
        f"""UPDATE loads SET status = 'unloaded', held_back = false, series = 0, received = 0, accepted = 0,
                duplicate = 0, quarantined = 0, filtered = 0, corrections = 0, replaced = 0, first_day = NULL,
                last_day = NULL
            WHERE id IN {ids};
            DELETE FROM forgotten WHERE load_id IN {ids} OR to_load IN {ids};
            DELETE FROM repeats WHERE load_id IN {ids} OR of_load IN {ids};
            DELETE FROM data_warnings WHERE load_id IN {ids};
            DELETE FROM quarantine WHERE load_id IN {ids}"""
    )
    for kind in {load.kind for load in loads if load.status != "refused"}:
        store.execute(f"DELETE FROM past_{kind} WHERE load_id IN {ids}")
    for file in {load.held_by for load in loads if load.status != "refused"}:
        mark_unloaded(store, file)
        store.execute(  # the warnings of other loads that repeated or replaced its rows
            "DELETE FROM data_warnings WHERE list_contains($kinds, kind) AND contains(message, $naming)",
            kinds=[WarningKind.REPEATED_ROWS.value, WarningKind.ROWS_NOT_REPEATED.value],
            naming=f" {file}, and ",
        )


def is_unloaded(store: Store, kind: FileKind, sha256: str) -> bool:
    query = "SELECT 1 FROM loads WHERE status = 'unloaded' AND kind = $kind AND sha256 = $sha"
    return bool(store.value(query, kind=kind, sha=sha256))


def record_acceptance(store: Store, sha256: str) -> None:
    """Let bytes that were unloaded load again. If they are loaded, end the warning of rows that they replaced."""
    with store.transaction():
        store.execute("DELETE FROM loads WHERE status = 'unloaded' AND sha256 = $sha", sha=sha256)
        store.execute("UPDATE loads SET confirmed = true WHERE status = 'loaded' AND sha256 = $sha", sha=sha256)
        store.execute(
            "DELETE FROM data_warnings WHERE kind = $kind AND load_id IN (SELECT id FROM loads WHERE sha256 = $sha)",
            kind=WarningKind.ROWS_NOT_REPEATED.value,
            sha=sha256,
        )
