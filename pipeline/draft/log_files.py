"""Turn the files, folders and patterns given to `equita init` into `log.files`, and list the files that they match."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path

from equita.pipeline.read.formats.file_names import is_litter, natural_order
from equita.schemas.errors import UsageError
from equita.schemas.source_settings import url_remedy

_LOG_SUFFIXES = (
    ".csv",
    ".tsv",
    ".gz",
    ".zip",
    ".parquet",
    ".xlsx",
    ".xlsm",
    ".xls",
    ".ods",
    ".json",
    ".jsonl",
    ".ndjson",
)


def patterns_for(places: Sequence[Path]) -> list[str]:
    patterns = []
    for place in places:
        if remedy := url_remedy(place.as_posix()):
            raise UsageError(f"equita init reads files. Draft from an export of some rows, then mend this: {remedy}.")
        found = _folder_patterns(place) if place.is_dir() else [place.as_posix()]
        if not matching(found):
            raise UsageError(f"{place} matches no file. Name a file of the log, its folder, or a pattern in quotes.")
        patterns += found
    return patterns


def matching(patterns: Sequence[str]) -> list[Path]:
    """Return each file once, in the order in which `equita run` loads them."""
    paths: list[Path] = []
    for pattern in patterns:
        expanded = Path(pattern).expanduser()
        names = [str(expanded)] if expanded.is_file() else glob.glob(str(expanded), recursive=True)  # noqa: PTH207
        files = (Path(name) for name in sorted(names, key=natural_order) if Path(name).is_file())
        paths += (path for path in files if not is_litter(str(path), path.stat().st_size))
    return list(dict.fromkeys(paths))


def without(patterns: list[str], others: Sequence[Path]) -> list[str]:
    """Narrow the patterns to the files' common prefix, if that leaves out `others`."""
    kept = [path for path in matching(patterns) if path not in others]
    prefix = os.path.commonprefix([path.as_posix() for path in kept]).rstrip("0123456789-_")  # noqa: RUF071
    narrowed = [kept[0].as_posix() if len(kept) == 1 else f"{glob.escape(prefix)}*{kept[0].suffix}"]
    return narrowed if others and set(matching(narrowed)) == set(kept) else patterns


def _folder_patterns(folder: Path) -> list[str]:
    """Return patterns for the folder's files: only those with a log's suffix, if any has one."""
    escaped = Path(glob.escape(folder.as_posix()))
    paths = matching([(escaped / "**" / "*").as_posix()])
    logs = [path for path in paths if path.suffix.lower() in _LOG_SUFFIXES]
    base = escaped / "**" if any(path.parent != folder for path in logs or paths) else escaped
    return [(base / f"*{suffix}").as_posix() for suffix in sorted({path.suffix for path in logs}) or [""]]
