"""The store: a private DuckDB database with the loaded rows, the quarantine, the archived counts and the alerts."""

from equita.pipeline.store.count.counting import cases, count_store
from equita.pipeline.store.db.opening import open_memory_store, open_store
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.ledger.loads import Load
from equita.pipeline.store.load.loading import load_files, load_frame
from equita.pipeline.store.privacy.retention import apply_retention
from equita.pipeline.store.views.loading_views import loading_views

__all__ = [
    "Load",
    "Store",
    "apply_retention",
    "cases",
    "count_store",
    "load_files",
    "load_frame",
    "loading_views",
    "open_memory_store",
    "open_store",
]
