"""`equita quarantine`: export the rows that were set aside, to a file that no run would load."""

from pathlib import Path

from equita.pipeline.progress import say, warn
from equita.pipeline.store.db.opening import open_existing_store
from equita.pipeline.store.ledger.quarantine import default_export, export_quarantine
from equita.pipeline.store.ledger.sources import would_be_loaded
from equita.schemas.errors import UsageError
from equita.schemas.settings import Settings


def write_quarantine(settings: Settings, out: Path | None) -> Path:
    path = out or default_export(settings)
    if out and (out.suffix.lower() != ".csv" or would_be_loaded(out, settings)):
        raise UsageError(f"--out {out} must end in .csv and must not match the log's own files. Choose another name.")
    with open_existing_store(settings) as store:
        try:
            rows = export_quarantine(store, path)
        except OSError as error:
            raise UsageError(f"{path} cannot be written: {error.strerror}. Choose another with --out.") from None
    if settings.counts_in_source:
        say(f"Exported {rows:,} kinds of bad value, each with its number of rows. The rows are in the source")
        return path
    say(f"Exported {rows:,} quarantined {'row' if rows == 1 else 'rows'}")
    if rows and path.resolve() != default_export(settings).resolve():
        warn("The file may name people, and equita erase does not reach it. Delete it when you are done.")
    return path
