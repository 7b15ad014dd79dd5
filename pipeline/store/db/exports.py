"""The workspace's `exports` folder: where its files go, which of them name people, and how they are deleted."""

from collections.abc import Iterable
from pathlib import Path

from equita.schemas.settings import Settings

QUARANTINE_FILE = "quarantine.csv"
WEIGHTS_FILE = "weights.parquet"
PAIRS_FILE = "pairs.csv"
# Deleted whenever rows are erased or expire. The command that wrote each one can write it again.
PERSONAL_EXPORTS = (QUARANTINE_FILE, WEIGHTS_FILE, PAIRS_FILE)


def export_path(settings: Settings, name: str) -> Path:
    return settings.workspace / "exports" / name


def remove_exports(settings: Settings, names: Iterable[str]) -> None:
    for name in names:
        path = export_path(settings, name)
        for written in (path, *path.parent.glob(f".{name}.*")):  # a killed process leaves its partial file
            written.unlink(missing_ok=True)
