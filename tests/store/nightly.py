"""Test helpers: `night` loads and counts as a nightly run does, without the cost of measuring and publishing."""

from dataclasses import dataclass, field
from datetime import date, timedelta

import duckdb

from equita.pipeline.store import apply_retention, count_store, load_files, loading_views, open_store
from equita.pipeline.store.views.data_quality_views import data_quality_views, standing_checks
from equita.schemas.counts import Counts

AS_OF = date(2025, 12, 31)


@dataclass
class Night:
    loads: list
    counts: Counts
    monitor_counts: Counts
    tables: dict
    doubts: list = field(default_factory=list)

    def by_group(self, *columns, attribute="gruppo"):
        frame = self.counts.group_counts.filter(grain="all", attribute=attribute)
        rows = frame.select("group_name", *(columns or ("n", "selected"))).rows()
        return {group: values[0] if len(values) == 1 else tuple(values) for group, *values in rows}

    @property
    def statuses(self):
        return {load.file: load.status for load in self.loads}

    def reconciled(self, kind="decisions"):
        return self.tables["reconciliation"].filter(kind=kind).row(0, named=True)

    @property
    def quarantined(self):
        frame = self.tables["quarantine_counts"].filter(attribute="gruppo")
        return {(group, reason): n for group, reason, n in frame.select("group_name", "reason", "n").rows()}


def expire(store, settings, as_of):
    """Apply retention as two runs a week apart would, since the first leaves alone the rows that have just arrived."""
    apply_retention(store, settings, as_of)
    a_week_passes(store, settings)
    apply_retention(store, settings, as_of)


def a_week_passes(store, settings):
    if saw := store.fact("retention_saw"):
        store.set_fact("retention_saw", saw | {"since": str(settings.today() - timedelta(days=7))})


def night(audit, as_of=AS_OF, accept=()):
    """Load and count, and check that every row received is accounted for."""
    settings = audit.settings
    with open_store(settings) as store:
        loads = load_files(store, settings, accept)
        expire(store, settings, as_of)
        counted = count_store(store, settings, as_of)
        done = Night(loads, counted.counts, counted.monitor_counts, loading_views(store, settings, as_of))
        checks = standing_checks(store, settings, done.counts, as_of)
        done.tables |= data_quality_views(store, settings, done.counts, as_of, checks)
        done.doubts = checks.doubts
    for row in done.tables["reconciliation"].iter_rows(named=True):
        assert row["received"] - row["duplicate"] - row["quarantined"] - row["filtered"] == row["accepted"], row
        steps = ("corrected", "replaced", "erased", "expired", "after_as_of", "unmatched", "undecided")
        left_out = sum(row[name] or 0 for name in steps)
        assert row["accepted"] - left_out == row["counted"], row
    assert done.reconciled()["cases"] == sum(done.by_group("n", attribute=next(iter(settings.attributes))).values())
    return done


def stored(audit, query):
    with duckdb.connect(audit.workspace / "store.duckdb", read_only=True) as store:
        return store.sql(query).fetchall()


def workspace_bytes(audit):
    return b"".join(path.read_bytes() for path in audit.workspace.rglob("*") if path.is_file())
