"""A load's scope: the stored rows that it speaks for. They are those of its ids, of its file's days, or all."""

from collections.abc import Collection
from dataclasses import dataclass

from equita.pipeline.store.checks.overlaps import LINE, MIN_MATCHING_ROWS
from equita.pipeline.store.db.row_tables import is_dated_by_key, value_columns
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.ledger.loads import Load
from equita.schemas.rows import FileKind, id_columns
from equita.schemas.settings import Settings

_FIRST_ROWS = 100


@dataclass(frozen=True)
class Scope:
    rows: str  # SQL for the stored rows that end, unless the load has their key
    whole_loads: str = ""  # SQL for the loads of which nothing stays, not even the bad rows
    settled: str = ""  # SQL for the loads whose past is forgotten, or the store would grow by a log every night


def is_snapshot(settings: Settings, kind: FileKind) -> bool:
    return kind == "decisions" and settings.log.delivery == "snapshot"


def is_keyed(settings: Settings, kind: FileKind) -> bool:
    """Whether an arriving row is compared with the stored one of its id. If not, it is new whatever it says."""
    return bool(id_columns(settings, kind)) and not is_snapshot(settings, kind)


def is_whole(settings: Settings, load: Load) -> bool:
    return not load.is_partial if load.is_fetch else is_snapshot(settings, load.kind)


def scope_of(store: Store, settings: Settings, load: Load, on_disk: Collection[str]) -> Scope:
    """`on_disk` has the hashes of the files at hand."""
    earlier = f"(SELECT id FROM loads WHERE kind = '{load.kind}' AND id < {load.id})"
    if is_whole(settings, load):
        return Scope(f"load_id < {load.id}", earlier, earlier)
    if id_columns(settings, load.kind):
        return Scope(_taken_back(store, load), settled=earlier if load.is_fetch else "")
    continued = f"({', '.join(map(str, [0, *_continued_loads(store, settings, load, on_disk)]))})"
    settled = f"(SELECT id FROM loads WHERE id IN {load.earlier_versions} OR id IN {continued})"
    if load.series == load.id and continued == "(0)":
        return Scope("")
    return Scope(f"({own_days(settings, load)} OR load_id IN {continued})", continued, settled)


def _taken_back(store: Store, load: Load) -> str:
    """The file's earlier rows whose ids it now gives otherwise: in a bad row or, of an undated outcome, with a date."""
    if load.series == load.id:
        return ""
    own = f"load_id IN {load.earlier_versions}"
    bad = f"id IN (SELECT id FROM quarantine WHERE load_id = {load.id})"
    if not is_dated_by_key(store, load.kind):
        return f"{own} AND {bad}" if load.quarantined or load.filtered else ""
    new = f"FROM outcomes WHERE load_id = {load.id}"
    # A bad row of April says nothing of March.
    return f"""{own} AND ({bad} AND coalesce(outcome_on >= (SELECT min(outcome_on) {new}), true)
               OR outcome_on IS NULL AND id IN (SELECT id {new}))"""


def own_days(settings: Settings, load: Load) -> str:
    """SQL for the rows of the file's earlier versions: all, or with dates those from its first day to its last."""
    own = f"load_id IN {load.earlier_versions}"
    if not settings.log.time:
        return own
    if not load.first_day:
        return f"{own} AND decided_on IS NULL AND {load.undecided} > 0"
    # An undecided row may have no date. It goes with a version whose days this one shares.
    apart = f"SELECT id FROM loads WHERE first_day > '{load.last_day}' OR last_day < '{load.first_day}'"
    return f"{own} AND coalesce(decided_on BETWEEN '{load.first_day}' AND '{load.last_day}', load_id NOT IN ({apart}))"


def _continued_loads(store: Store, settings: Settings, load: Load, on_disk: Collection[str]) -> list[int]:
    """The loads that this file repeats line by line, though they are kept under another name.

    Either this file grew after a copy of it was put aside, or that one grew and was then rotated or packed.
    """
    others = store.rows(
        """SELECT id, file, sha256 FROM loads WHERE status = 'loaded' AND series <> $series AND id < $id
           AND (file = $file OR first_day >= $first AND last_day <= $last)""",
        series=load.series,
        id=load.id,
        file=load.file,
        first=load.first_day,
        last=load.last_day,
    )
    min_rows = {
        other: 1 if file == load.file else MIN_MATCHING_ROWS
        for other, file, sha256 in others
        if file == load.file or sha256 not in on_disk
    }

    def compare(loads: list[int], rows: str) -> list[tuple[int, int, int]]:
        same = " AND ".join(
            f"old.{column} IS NOT DISTINCT FROM new.{column}" for column in value_columns(settings, load.kind)
        )
        query = f"""SELECT old.load_id, count(*), count(new.load_id)
                    FROM (FROM decisions WHERE load_id IN (SELECT unnest($loads)) AND {rows}) AS old
                    LEFT JOIN (FROM decisions WHERE load_id = {load.id} AND {rows}) AS new
                    ON old."row" = new."row" AND {same} GROUP BY 1"""
        return store.rows(query, loads=loads) if loads else []

    unlike = {other for other, held, found in compare(list(min_rows), f"{LINE} <= {_FIRST_ROWS}") if found < held}
    return [
        other
        for other, held, found in compare(list(min_rows.keys() - unlike), "true")
        if found == held >= min_rows[other]
    ]
