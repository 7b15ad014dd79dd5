"""Count the quarantined rows of the log by group and time, since they could overturn a verdict."""

from datetime import date

import polars as pl

from equita.pipeline.core.count.cells import bucket_sql
from equita.pipeline.core.count.quarantined import quarantined_cases
from equita.pipeline.store.count.case_queries import day_sql, quarantine_table
from equita.pipeline.store.count.group_totals import UncountedRows, totals_by_group
from equita.pipeline.store.count.registry_join import with_registry_groups
from equita.pipeline.store.db.store import Store
from equita.schemas.counts import Counts
from equita.schemas.quarantine import QuarantineReason
from equita.schemas.settings import Settings

_SCHEMA = pl.Schema({"attribute": pl.String(), "group_name": pl.String(), "bucket": pl.Date(), "cases": pl.Int64()})


def quarantined_sql(settings: Settings, as_of: date) -> str:
    """SQL for the bad rows up to as-of: later ones would not count anyway."""
    return f"""(FROM {quarantine_table(settings)} WHERE attributes IS NOT NULL
                AND reason <> '{QuarantineReason.FILTERED}' AND coalesce(decided_on <= {day_sql(as_of)}, true))"""


def count_quarantined(store: Store, settings: Settings, as_of: date, counts: Counts) -> pl.DataFrame:
    """The view `quarantined_cases`."""
    size = "n_rows" if settings.counts_in_source else "1"
    found = store.rows(
        f"""SELECT attributes, {bucket_sql(settings.spec)}, sum(coalesce(n, {size}))::BIGINT
            FROM {with_registry_groups(settings, quarantined_sql(settings, as_of))}
            WHERE kind = 'decisions' GROUP BY ALL"""
    )
    entries = [UncountedRows(attributes, str(bucket or ""), cases, cases) for attributes, bucket, cases in found]
    rows = [
        row | {"bucket": date.fromisoformat(str(row["reason"])) if row["reason"] else None}
        for row in totals_by_group(store, settings, as_of, entries)
    ]
    return quarantined_cases(pl.DataFrame(rows, _SCHEMA), counts, settings.spec)
