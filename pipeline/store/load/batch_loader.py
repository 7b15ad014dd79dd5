"""Insert the batches of one file, frame or fetch into the store and merge them, inside the caller's transaction."""

from collections.abc import Callable, Iterable, Sequence

import polars as pl

from equita.pipeline.progress import task
from equita.pipeline.read.formats.archive import name_members
from equita.pipeline.store.checks.cardinality import CardinalityGuard, without_long_names
from equita.pipeline.store.checks.data_warnings import forget_warnings, keep_warnings
from equita.pipeline.store.checks.duplicate_ids import DuplicateIdFilter
from equita.pipeline.store.checks.overlaps import warn_of_repeated_members, warn_of_respelt_ids
from equita.pipeline.store.db.row_tables import value_columns
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.ledger import quarantine
from equita.pipeline.store.ledger.loads import Load, record
from equita.pipeline.store.ledger.sources import Source
from equita.pipeline.store.load.cut_rows import note_open_ends, take_back_cut_rows
from equita.pipeline.store.merge.conflicts import resolve_repeated_ids
from equita.pipeline.store.merge.merging import merge
from equita.pipeline.store.privacy.erased_rows import erased_among, without_erased_cells, without_erased_labels
from equita.pipeline.store.privacy.expired_corrections import drop_corrected_rows
from equita.pipeline.store.privacy.late_rows import LateRows
from equita.schemas.errors import InputRefused
from equita.schemas.quarantine import QuarantineReason
from equita.schemas.rows import Batch, id_columns, id_name
from equita.schemas.settings import Settings

_ONE_ROW_EACH = {
    "decisions": "Set log.id to the column or columns that name one decision, move it to log.person if it names a "
    "person, or export each id once.",
    "people": "Export one row for each person, the latest: what changes over time belongs in the log.",
}


class BatchLoader:
    def __init__(self, store: Store, settings: Settings, sources: Sequence[Source]) -> None:
        self.store, self.settings, self.sources = store, settings, sources
        self._by_name = {(source.name, source.sha256): source for source in sources}
        self._archived_days = store.frame("FROM archived_days")["day"]
        self._cardinality: CardinalityGuard | None = None

    def load(
        self,
        batches: Iterable[Batch],
        load: Load,
        before_merge: Callable[[Load], None] | None = None,
        after_merge: Callable[[Load], None] | None = None,
    ) -> Load:
        """Store the rows, merge them with the earlier ones and record the load."""
        cardinality = self._cardinality or CardinalityGuard(self.store, self.settings)
        self._cardinality = None  # if the file is refused, its values must not count towards the limits
        late = LateRows(self.store, self.settings, load, self._archived_days)
        forget_warnings(self.store, load.id)
        with task(f"Loading {load.held_by}") as advance, self.store.scratch_file() as scratch:
            ids = DuplicateIdFilter(scratch)
            for batch in batches:
                self._insert(load, batch, cardinality, ids, late)
                keep_warnings(self.store, load.id, batch.warnings)
                advance(batch.progress)
            if before_merge:
                before_merge(load)
            if ids.may_repeat():
                self._resolve_repeats(load)
            if source := self._by_name.get((load.held_by, load.sha256 or "")):
                take_back_cut_rows(self.store, self.settings, load, source, self.sources)
                note_open_ends(self.store, [(load, source)])
            late.take_over_undated()
            drop_corrected_rows(self.store, load)
            merge(self.store, self.settings, load, self.sources)
        if load.kind == "decisions" and self.settings.log.id:
            warn_of_respelt_ids(self.store, self.settings, load)
        elif load.kind == "decisions":
            warn_of_repeated_members(self.store, load, list(value_columns(self.settings, load.kind)))
        late.warn_of_lost_rows()
        if after_merge:
            after_merge(load)
        keep_warnings(self.store, load.id, load.warnings)
        self._cardinality = cardinality
        record(self.store, self.sum_up(load))
        return load

    def sum_up(self, load: Load) -> Load:
        """Fill in what follows from the load's other counts: `accepted`, and its message."""
        load.accepted = load.received - load.duplicate - load.quarantined - load.filtered
        load.message = load_summary(load, "Would load" if self.store.is_copy else "Loaded")
        return load

    def _insert(
        self, load: Load, batch: Batch, cardinality: CardinalityGuard, ids: DuplicateIdFilter, late: LateRows
    ) -> None:
        """Insert the good rows and quarantine the bad ones."""
        self._count_received(load, batch)
        accepted = late.without_archived_days(self._without_erased(load, batch.accepted), are_valid=True)
        rejected = self._without_erased(load, late.without_archived_days(batch.rejected, are_valid=False))
        accepted = without_erased_labels(self.store, accepted)
        cardinality.add(accepted, load.file)
        if load.kind == "decisions":
            load.undecided += accepted["selected"].null_count()
        if id_columns(self.settings, load.kind):
            ids.add(accepted["id"])
        self.store.append(load.kind, load.id, accepted)
        quarantine.add_rejected(
            self.store, self.settings, load, without_erased_cells(self.store, without_long_names(rejected))
        )

    def _count_received(self, load: Load, batch: Batch) -> None:
        load.received += batch.accepted.height + batch.rejected.height
        load.last_row = max([load.last_row, *batch.accepted["row"].tail(1), *batch.rejected["row"].top_k(1)])
        if load.kind == "decisions" and self.settings.log.time:
            days = pl.concat([batch.accepted["decided_on"], batch.rejected["decided_on"]])
            ends = pl.Series([load.first_day, load.last_day, days.min(), days.max()], dtype=pl.Date).drop_nulls().sort()
            if len(ends):
                load.first_day, load.last_day = ends[0], ends[-1]

    def _without_erased(self, load: Load, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows that the store may keep. The others are counted, and no byte of theirs is written."""
        if erased := erased_among(self.store, load.kind, rows):
            quarantine.add_erased(self.store, load, erased)
            rows = rows.filter(~pl.col("row").is_in(erased))
        return rows

    def _resolve_repeats(self, load: Load) -> None:
        store, settings = self.store, self.settings
        if not resolve_repeated_ids(store, settings, load):
            return
        conflicting, bad = quarantine.count_bad(store, load, QuarantineReason.CONFLICTING_ID)
        if conflicting and bad / (load.received - load.filtered) > settings.log.max_rejected:
            first = f"row {quarantine.first_row(store, load, QuarantineReason.CONFLICTING_ID)}"
            if path := next((source.path for source in self.sources if source.name == load.held_by), None):
                first = name_members(path, first)
            raise InputRefused(
                f"{load.file}: {conflicting:,} of {load.received:,} rows share their {id_name(settings, load.kind)} "
                f"with a row that differs (first at {first}), "
                f"which takes the bad rows past log.max_rejected = {settings.log.max_rejected:g}. "
                + _ONE_ROW_EACH.get(load.kind, _ONE_ROW_EACH["decisions"])
            )


def load_summary(load: Load, verb: str) -> str:
    figures = {
        "accepted": load.accepted,
        "of them corrections": load.corrections,
        "duplicate": load.duplicate,
        "left out by log.keep or log.skip": load.filtered,
        "left out as undecided": load.undecided,
        "quarantined (see: equita quarantine)": load.quarantined,
        "earlier ones replaced": load.replaced,
    }
    parts = [f"{number:,} {what}" for what, number in figures.items() if number or what == "accepted"]
    return f"{verb} {load.file}: {load.received:,} {'row' if load.received == 1 else 'rows'}, {', '.join(parts)}"
