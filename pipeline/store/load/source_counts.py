"""Store the cells of a log that is counted in its source. Each count replaces the last one, whole or not at all.

A cell is a row of `decisions` with its own sums and `n_rows`. The cells of the other parts are in `counted_parts`, and
the bad and filtered ones in `counted_quarantine`. Like `decisions`, those two tables follow the settings.
"""

from collections.abc import Sequence
from datetime import date
from typing import TYPE_CHECKING

import polars as pl

from equita.pipeline.in_source.needs_rows import check_settings
from equita.pipeline.progress import say, task
from equita.pipeline.store.checks.cardinality import CardinalityGuard
from equita.pipeline.store.checks.data_warnings import keep_warnings
from equita.pipeline.store.count.case_queries import counted_for
from equita.pipeline.store.db.row_tables import attribute_list, create_row_tables
from equita.pipeline.store.db.scrubbing import request_scrub, scrub_if_requested
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.ledger.loads import Load, next_load_id, record, record_refusal
from equita.pipeline.store.load.batch_loader import load_summary
from equita.schemas.data_warnings import WarningKind
from equita.schemas.errors import InputRefused, UsageError, install_advice
from equita.schemas.quarantine import QuarantineReason
from equita.schemas.rows import QUERY_NAMES, FileKind
from equita.schemas.settings import Settings

if TYPE_CHECKING:
    from equita.pipeline.in_source.cells import ValidatedCells
    from equita.pipeline.in_source.counting import SourceCounts

_LOG = QUERY_NAMES["decisions"]
_OF_ROWS = ("quarantine", "past_quarantine", "repeats", "forgotten", "removals", "data_warnings")


def load_counts(store: Store, settings: Settings, as_of: date, accept: Sequence[str]) -> list[Load]:
    """Count the log in its source and store the cells.

    A failure raises `InputRefused` and so ends the run: cells that were split at another as-of cannot be counted anew.
    """
    check_settings(settings)
    _check_no_row_is_lost(store, accept)
    try:
        from equita.pipeline.in_source.counting import count_in_source
    except ImportError:
        extra = "spark" if settings.spark else "database"
        raise UsageError(f"Counting in the source needs sqlglot. {install_advice(extra)}") from None
    try:
        with task("Counting in the source"):
            counts = count_in_source(settings, as_of)
        with store.transaction():
            loads = _store(store, settings, as_of, counts)
    except InputRefused as refusal:
        record_refusal(store, Load("decisions", _LOG, _LOG, None, "refused"))
        stand = "\nThe last figures stand." if settings.metrics_path.exists() else ""
        raise InputRefused(f"{_LOG} was not counted: {str(refusal).removeprefix(f'{_LOG}: ')}{stand}") from None
    for load in loads:
        say(load.message)
    say(f"{counts.arrived:,} cells of counts arrived, with no id; {counts.single:,} of them count a single row")
    scrub_if_requested(store, settings)
    return loads


def forget_counts(store: Store, settings: Settings) -> None:
    """Empty a store of cells, so that rows can load."""
    if store.fact("counted"):
        with store.transaction():
            _clear(store, settings)


def _check_no_row_is_lost(store: Store, accept: Sequence[str]) -> None:
    if others := [name for name in accept if name != _LOG]:
        raise UsageError(f"--accept {others[0]} names no file, since the log is counted in its source.")
    if store.fact("counted"):
        return
    if store.fact("salt") or store.value("SELECT 1 FROM archived_days LIMIT 1"):
        raise UsageError(
            "The store holds erasures or archived counts, which a count in the source would ignore. Remove the erased "
            "people from the source, and set a new system.workspace."
        )
    if not accept and store.fact("reading") and store.value("SELECT 1 FROM decisions LIMIT 1"):
        raise UsageError(
            "The store holds rows, and a count in the source would delete them. Set a new system.workspace or, if the "
            f"source has them all: equita run --accept {_LOG}"
        )


def _store(store: Store, settings: Settings, as_of: date, counts: "SourceCounts") -> list[Load]:
    earlier = (
        dict(store.rows("SELECT kind, received FROM heads WHERE status = 'loaded'")) if store.fact("counted") else {}
    )
    _clear(store, settings)
    guard, loads = CardinalityGuard(store, settings), []
    for kind, cells in counts.cells.items():
        load = _load(kind, cells, next_load_id(store), counts.sha256, store.is_copy)
        if 2 * load.received < earlier.get(kind, 0):
            message = f"it has {load.received:,} rows, and had {earlier[kind]:,}. Check that the source is complete."
            load.warn(WarningKind.DOUBTFUL_SNAPSHOT, earlier[kind], message, load.file)
        main, others = (_stored_cells(rows, load.id) for rows in (cells.accepted, counts.other_parts[kind]))
        if kind == "decisions":
            guard.add(pl.concat([main, others]), _LOG)
            _create(store, "decisions", main)
            _create(store, "counted_parts", others)
        else:  # a cell of any part finds its outcome by its number. Each row counts in the main part alone
            _create(store, "outcomes", pl.concat([main, others.with_columns(pl.col("n_rows") * 0)]))
        _quarantine(store, settings, load, cells.rejected)
        keep_warnings(store, load.id, [*cells.warnings, *load.warnings])
        record(store, load)
        loads.append(load)
    store.set_fact("counted", counted_for(settings, as_of))
    store.set_fact("counted_scores", {"bands": vars(counts.bands), "scales": counts.scales})
    return loads


def _clear(store: Store, settings: Settings) -> None:
    if not store.fact("counted") and store.value("SELECT 1 FROM loads WHERE status = 'loaded'"):
        request_scrub(store)
    for table in _OF_ROWS:
        store.execute(f"DELETE FROM {table}")
    store.execute(
        """UPDATE loads SET status = 'superseded' WHERE status = 'loaded';
           DROP TABLE IF EXISTS counted_parts; DROP TABLE IF EXISTS counted_quarantine"""
    )
    store.set_fact("counted", None)
    create_row_tables(store, settings)


def _load(kind: FileKind, cells: "ValidatedCells", load_id: int, sha256: str, is_dry_run: bool) -> Load:
    accepted, rejected = cells.accepted, cells.rejected
    load = Load(kind, QUERY_NAMES[kind], QUERY_NAMES[kind], sha256, id=load_id, series=load_id)
    load.accepted = int(accepted["n_rows"].sum())
    load.filtered = int(rejected.filter(reason=QuarantineReason.FILTERED.value)["n_rows"].sum())
    load.quarantined = int(rejected["n_rows"].sum()) - load.filtered
    load.received = load.accepted + load.filtered + load.quarantined
    if kind == "decisions":
        load.undecided = int(accepted.filter(pl.col("selected").is_null())["n_rows"].sum())
    if "decided_on" in accepted:
        load.first_day, load.last_day = accepted.select(pl.min("decided_on"), pl.max("last_day")).row(0)
    load.message = load_summary(load, "Would count" if is_dry_run else "Counted")
    return load


def _stored_cells(cells: pl.DataFrame, load_id: int) -> pl.DataFrame:
    cases = {} if "n" in cells else {"n": "n_rows"}
    return cells.drop("signature").with_columns(load_id=pl.lit(load_id, pl.Int32), **cases)


def _create(store: Store, table: str, cells: pl.DataFrame) -> None:
    sums = [name for name, dtype in cells.schema.items() if dtype == pl.Int128]
    columns = (f'"{name}"::HUGEINT AS "{name}"' if name in sums else f'"{name}"' for name in cells.columns)
    store.execute(f"DROP TABLE IF EXISTS {table}")
    store.relation(cells.with_columns(pl.col(sums).cast(pl.String))).project(", ".join(columns)).create(table)


def _quarantine(store: Store, settings: Settings, load: Load, rejected: pl.DataFrame) -> None:
    """A bad outcome keeps its cell's number as `id`, to take the groups of its decisions."""
    entries = store.relation(rejected).project(
        f"""'{load.kind}' AS kind, {load.id} AS load_id, "row"::VARCHAR AS id, decided_on, coalesce(n, n_rows) AS n,
            reason, "column", value, {attribute_list(settings)} AS attributes, n_rows"""
    )
    if load.kind == "decisions":
        entries.create("counted_quarantine")
    else:
        entries.insert_into("counted_quarantine")
