"""A store of each format, kept as it was written, for every later version to open.

`PYTHONPATH=tests python -m store.old_stores` writes the one of the current format. A released one never changes.
"""

import gzip
import tempfile
from datetime import date
from pathlib import Path

from store import sample
from support import Audit

from equita.pipeline.store.db.formats import MIGRATIONS

FOLDER = Path(__file__).with_name("formats")
AS_OF = date(2025, 6, 1)
SETTINGS = sample.settings() | {"system": {"retention_days": 120}}
DELIVERED = sample.draw(5, size=120)
CORRECTED, ERASED = sorted(DELIVERED, key=lambda row: row["data"])[-2:]
KEPT = [row | {"area": "Isole"} if row is CORRECTED else row for row in DELIVERED if row is not ERASED]


def kept_store(version):
    return FOLDER / f"{version}.duckdb.gz"


def store_of(version):
    """The kept store. A format that is not released yet has none, and gets a new one."""
    if version == len(MIGRATIONS) and not kept_store(version).exists():
        return current_store()
    return gzip.decompress(kept_store(version).read_bytes())


def current_store():
    with tempfile.TemporaryDirectory() as folder:
        audit = Audit(Path(folder))
        audit.configure(**SETTINGS)
        audit.write(sample.frame([*DELIVERED, CORRECTED | {"id": "SCARTATA", "delibera": None}]))
        audit.write(sample.frame([CORRECTED | {"area": "Isole"}]), "log2.csv")
        for _ in range(2):  # the second archives
            audit.run("--as-of", AS_OF)
        audit.equita("erase", ERASED["id"])
        return (audit.workspace / "store.duckdb").read_bytes()


if __name__ == "__main__":
    kept_store(len(MIGRATIONS)).write_bytes(gzip.compress(current_store(), mtime=0))
