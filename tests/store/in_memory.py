"""Test helper: count a small log as a run does, in a store that lives in memory, which is much quicker than a file."""

import polars as pl
from store.nightly import AS_OF, Night

from equita.pipeline.store import count_store, load_frame, loading_views, open_memory_store
from equita.pipeline.store.views.data_quality_views import data_quality_views, standing_checks


def counted(audit, text, as_of=AS_OF):
    frame = pl.read_csv(text.encode(), separator=";" if ";" in text else ",", infer_schema=False)
    settings = audit.settings
    with open_memory_store() as store:
        load = load_frame(store, settings, frame)
        counted = count_store(store, settings, as_of)
        counts, monitor_counts = counted.counts, counted.monitor_counts
        checks = standing_checks(store, settings, counts, as_of)
        tables = loading_views(store, settings, as_of) | data_quality_views(store, settings, counts, as_of, checks)
    return Night([load], counts, monitor_counts, tables, checks.doubts)
