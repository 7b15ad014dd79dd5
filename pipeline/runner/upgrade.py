"""Let a command work on metrics that an earlier version published, by publishing them again from the store."""

from equita.pipeline.progress import say
from equita.pipeline.runner.figures import refresh
from equita.pipeline.runner.publish import OutdatedMetrics
from equita.pipeline.store.db.opening import open_existing_store, store_path
from equita.schemas.errors import EquitaError


def republished_after(error: EquitaError) -> bool:
    """If outdated metrics caused the error, publish them again as of the last run, and return whether it did."""
    if not (isinstance(error, OutdatedMetrics) and store_path(error.settings).exists()):
        return False
    say("The metrics are from another version of equita. Publishing them again from the store")
    with open_existing_store(error.settings) as store:
        refresh(store, error.settings)
    return True
