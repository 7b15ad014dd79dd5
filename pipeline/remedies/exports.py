"""Where `equita mitigate` writes its files, and how people are taken out of them again."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import polars as pl

from equita.pipeline.export import export
from equita.pipeline.files import replacing
from equita.schemas.settings import Settings
from equita.schemas.spreadsheet import defuse_formulas

THRESHOLDS_FILE = "thresholds.json"
WEIGHTS_FILE = "weights.parquet"
PAIRS_FILE = "pairs.csv"
FILES = (THRESHOLDS_FILE, PAIRS_FILE, WEIGHTS_FILE)
HOW_TO_APPLY = (
    "Choose an attribute and a criterion under per_group, then the case's group; a group that is not listed takes "
    "single_threshold. The first step whose bound the score meets gives the chance of a yes; a null bound is always "
    "met, and meeting none means no. A case without a score is decided as it is today."
)


def export_path(settings: Settings, name: str) -> Path:
    return settings.workspace / "exports" / name


@contextmanager
def writing_privately(path: Path) -> Iterator[BinaryIO]:
    with replacing(path) as partial:
        partial.touch(0o600)
        with partial.open("wb") as file:
            yield file


def forget_people(settings: Settings, ids: Sequence[str]) -> None:
    """Take these people out of the exports. With no ids, remove every export that is about people."""
    people = pl.DataFrame({"id": list(ids)}, schema={"id": pl.String})
    for name, rewrite in ((WEIGHTS_FILE, _rewrite_weights), (PAIRS_FILE, _rewrite_pairs)):
        path = export_path(settings, name)
        for interrupted in path.parent.glob(f".{name}.*"):
            interrupted.unlink()
        if not ids:
            path.unlink(missing_ok=True)
        elif path.exists():
            try:
                rewrite(path, people)
            except pl.exceptions.PolarsError:
                path.unlink()  # saved again in another shape: it may still name them


def _rewrite_weights(path: Path, people: pl.DataFrame) -> None:
    with writing_privately(path) as file:
        pl.scan_parquet(path, glob=False).filter(~pl.col("id").is_in(people["id"].implode())).sink_parquet(file)


def _rewrite_pairs(path: Path, people: pl.DataFrame) -> None:
    as_written = defuse_formulas(people)["id"].implode()
    pairs = pl.read_csv(path.read_bytes(), separator=";", infer_schema=False)
    kept = pairs.filter(~pl.col("id_a").is_in(as_written), ~pl.col("id_b").is_in(as_written))
    if kept.height < pairs.height:
        export([kept], path)
