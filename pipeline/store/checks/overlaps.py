"""Warn of files, or members of a zip, that seem to hold the same decisions, and so count them twice."""

import shlex

from equita.pipeline.read.formats.archive import MEMBER_ROWS
from equita.pipeline.store.checks.misspelt_keys import bare_key_sql
from equita.pipeline.store.db.row_tables import value_columns
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.ledger.loads import Load
from equita.schemas.data_warnings import WarningKind
from equita.schemas.settings import Settings
from equita.schemas.text import fold
from equita.schemas.vocabulary import INTERSECTION_JOINER

MIN_MATCHING_ROWS = 20  # fewer rows can agree in two unrelated files
LINE = f'"row" % {MEMBER_ROWS}'
SNAPSHOT_REMEDY = 'set log.delivery = "snapshot"'
_FILES_COMPARED = 20
_LINES_COMPARED = 20_000
ID_LINES_COMPARED = 2_000
_OLD_IDS_COMPARED = 5_000
_SAME_LINES = 0.9
# Of lines paired as `old` and `new`. Lines that are all alike would agree with any others of their kind.
_LINES_AGREE = f"""count(*) >= {MIN_MATCHING_ROWS} AND count(DISTINCT old.content) > 1
                   AND avg((old.content = new.content)::INT) >= {_SAME_LINES}"""


def warn_of_repeated_files(store: Store, load: Load, columns: list[str]) -> None:
    """Give the load at most one warning that it repeats another file. `columns` are those to compare."""
    if load.first_day:
        _warn_of_overlap(store, load, columns)
    elif load.series == load.id and not load.replaced:
        _warn_of_copy(store, load)
    if not load.warnings:
        _warn_of_repeated_lines(store, load, columns)


def warn_of_repeated_members(store: Store, load: Load, columns: list[str]) -> None:
    """Warn if a member of a zip repeats the one before it line by line, as successive whole exports do."""
    if not store.value(f'SELECT 1 FROM decisions WHERE load_id = {load.id} AND "row" > {2 * MEMBER_ROWS} LIMIT 1'):
        return
    if store.value(
        f"""WITH lines AS MATERIALIZED ({_lines_sql(columns, f"load_id = {load.id}")})
            SELECT 1 FROM lines AS old JOIN lines AS new ON new."row" = old."row" + {MEMBER_ROWS}
            GROUP BY old."row" // {MEMBER_ROWS} HAVING {_LINES_AGREE} LIMIT 1"""
    ):
        load.warn(
            WarningKind.REPEATED_ROWS,
            None,
            "its members seem to repeat each other, and without log.id all of them count. Set log.id or, if each is "
            f"the whole log, equita unload {load.argument}, unpack it and {SNAPSHOT_REMEDY}.",
        )


def warn_of_respelt_ids(store: Store, settings: Settings, load: Load) -> None:
    """Warn if the file's first new rows are stored ones with their ids written otherwise, as 7 is for 007."""
    if not store.value(f"SELECT 1 FROM decisions WHERE load_id < {load.id} LIMIT 1"):
        return
    log, key = settings.log, bare_id_sql(settings)
    lines = f"""SELECT load_id, id, {key} AS key, hash({", ".join(value_columns(settings, load.kind))}) AS content
                FROM decisions WHERE "row" <= {ID_LINES_COMPARED}"""
    days = f"decided_on BETWEEN '{load.first_day}' AND '{load.last_day}'" if load.first_day else "true"
    if other := store.value(
        f"""SELECT mode(held_by) FROM ({lines} AND load_id < {load.id} AND {days} LIMIT {_OLD_IDS_COMPARED}) AS old
            JOIN ({lines} AND load_id = {load.id}) AS new USING (key) JOIN loads ON loads.id = old.load_id
            HAVING {_LINES_AGREE}"""
    ):
        load.warn(
            WarningKind.REPEATED_ROWS,
            None,
            f"it seems to repeat rows of {other}, and both count, since it writes their {log.id_name} another way: a "
            "spreadsheet drops leading zeros, and rewrites times. Take it back with equita unload "
            f"{load.argument} --load {load.id}, and export it with its ids as they were.",
            "log.id",
        )


def bare_id_sql(settings: Settings) -> str:
    """SQL for a hash that two rows share if their ids differ only in how they are written."""
    log = settings.log
    parts = [  # a time of day may be written in any way, so the day stands for it
        f"split_part(id, '{INTERSECTION_JOINER}', {position})" if log.id_columns[1:] else "id"
        for position, name in enumerate(log.id_columns, 1)
        if fold(name) != fold(log.time or "")
    ]
    return f"hash({', '.join([*map(bare_key_sql, parts), *(['decided_on'] if log.time else [])])})"


def _lines_sql(columns: list[str], loads: str) -> str:
    return f"""SELECT load_id, "row", hash({", ".join(columns)}) AS content FROM decisions
               WHERE ({loads}) AND {LINE} <= {_LINES_COMPARED}"""


def _warn_of_overlap(store: Store, load: Load, columns: list[str]) -> None:
    """Warn if another file agrees with this one on most of their shared days: both export the same decisions."""
    overlapping = f"""SELECT id FROM loads WHERE status = 'loaded' AND series <> {load.series} AND id < {load.id}
                      AND first_day <= '{load.last_day}' AND last_day >= '{load.first_day}'"""
    if not store.value(overlapping):
        return
    for file, rows in store.rows(
        f"""WITH days AS MATERIALIZED (
                SELECT load_id, decided_on, count(*) AS n, sum(hash({", ".join(columns)})) AS content FROM decisions
                WHERE (load_id = {load.id} OR load_id IN ({overlapping}))
                    AND decided_on BETWEEN '{load.first_day}' AND '{load.last_day}' GROUP BY ALL)
            SELECT held_by, sum(old.n) FILTER (old.content = new.content) AS twice
            FROM days AS old JOIN days AS new USING (decided_on) JOIN loads ON loads.id = old.load_id
            WHERE new.load_id = {load.id} AND old.load_id < {load.id}
            GROUP BY 1 HAVING twice >= {MIN_MATCHING_ROWS} AND 2 * twice >= sum(old.n) ORDER BY 2 DESC, 1 LIMIT 1"""
    ):
        load.warn(
            WarningKind.REPEATED_ROWS,
            rows,
            f"it repeats {rows:,} rows of {file}, and without log.id both count. If they are the same "
            f"decisions, set log.id; if each file is the whole log, {SNAPSHOT_REMEDY}; or equita unload one and "
            "trim it.",
        )


def _warn_of_repeated_lines(store: Store, load: Load, columns: list[str]) -> None:
    """Warn if this file and one of the last few others seem to be exports of the same rows, where days cannot tell.

    Rows with few distinct values agree by chance. So nearly all lines must agree or, if nearly every row is unique
    in its file, half of them in any order.
    """
    # Exports cut within their first day, or dated by month, agree on no whole day.
    same_start = f"first_day = '{load.first_day}'" if load.first_day else "true"
    others = f"""SELECT id FROM heads WHERE kind = 'decisions' AND series <> {load.series} AND id < {load.id}
                 AND {same_start} AND accepted >= {MIN_MATCHING_ROWS} ORDER BY id DESC LIMIT {_FILES_COMPARED}"""
    if not store.value(others):
        return
    for file in store.rows(
        f"""WITH lines AS MATERIALIZED ({_lines_sql(columns, f"load_id = {load.id} OR load_id IN ({others})")}),
            single AS (SELECT load_id, content FROM lines GROUP BY ALL HAVING count(*) = 1),
            mine AS (FROM lines WHERE load_id = {load.id}),
            repeated AS (
                SELECT old.load_id FROM lines AS old JOIN mine AS new USING ("row")
                WHERE old.load_id < {load.id} GROUP BY 1 HAVING {_LINES_AGREE}
                UNION SELECT load_id FROM single WHERE load_id < {load.id} GROUP BY 1
                HAVING count(*) >= {MIN_MATCHING_ROWS} AND count(*) >= {_SAME_LINES} * any_value(
                        (SELECT count(*) FROM lines WHERE lines.load_id = single.load_id))
                    AND avg((content IN (SELECT content FROM mine))::INT) >= 0.5)
            SELECT held_by FROM loads WHERE id IN (FROM repeated) ORDER BY id DESC LIMIT 1"""
    ):
        load.warn(
            WarningKind.REPEATED_ROWS,
            None,
            f"it seems to repeat the rows of {file[0]}, and without log.id both count. "
            f"If each file is the whole log, {SNAPSHOT_REMEDY}; if they only overlap, set log.id.",
        )


def _warn_of_copy(store: Store, load: Load) -> None:
    """Warn that the file's old rows still count under another name: with no dates, a backup looks like a rotation."""
    query = "SELECT arg_max(held_by, id) FROM heads WHERE file = $file AND held_by <> $file AND id < $id"
    if copy := store.value(query, file=load.file, id=load.id):
        load.warn(
            WarningKind.REPEATED_ROWS,
            None,
            f"its earlier rows are now in {copy}, and count beside its new ones. "
            f"If that is only a backup: equita unload {shlex.quote(copy)}",
        )
