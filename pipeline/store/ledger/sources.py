"""Find the files that the settings name, hash them, and tell which are new, renamed or already loaded."""

import glob
import hashlib
import json
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from equita.pipeline.progress import warn
from equita.pipeline.read import limits, read_batches
from equita.pipeline.read.cell_sources import FileCells
from equita.pipeline.read.formats.file_names import is_litter, natural_order
from equita.pipeline.read.formats.partitions import partition_values
from equita.pipeline.store.db.store import Store
from equita.schemas.errors import InputRefused
from equita.schemas.rows import Batch, FileKind, file_patterns
from equita.schemas.settings import Settings

_OWN_FILES = re.compile(r"store\.(duckdb.*|lock|spill)|metrics\.duckdb.*|run\.json|reports|records|exports|\..*")
_TABLE_LOGS = ("_delta_log", ".hoodie")
# Some file systems keep times to the second or two: a file that young could change again and keep its signature.
_MIN_AGE_NANOSECONDS = 2_000_000_000


@dataclass(frozen=True)
class Source:
    kind: FileKind
    name: str  # relative to the settings, unless its pattern is absolute
    path: Path
    signature: str  # taken before the bytes were hashed
    sha256: str  # of its bytes; under partition folders, of their values too, since they are part of its rows
    start_sha256: str | None = None  # of as many of its first bytes as its last version had, if `file_ends` knows

    @property
    def size(self) -> int:
        return int(self.signature.split()[0])

    def batches(self, settings: Settings, cells: FileCells | None = None) -> Iterator[Batch]:
        """The file's validated rows, or those of `cells`, which reads it."""
        yield from read_batches(cells or FileCells(self.path), settings, self.kind)
        self.check_unchanged()

    def check_unchanged(self) -> None:
        """Refuse the file if it has changed since it was hashed."""
        if not self.path.exists() or _signature(self.path.stat()) != self.signature:
            raise InputRefused(f"{self.name} changed while it was being read. Run again once its export has finished.")


def matching_files(settings: Settings) -> dict[str, FileKind]:
    """Each file once, in the order of loading: pattern by pattern, and by name within a pattern."""
    patterns = [(kind, f"{table}.files", p) for kind, (table, own) in file_patterns(settings).items() for p in own]
    kinds: dict[str, FileKind] = {}
    closest: dict[Path, tuple[int, str]] = {}
    for kind, key, pattern in patterns:
        names = matching_names(pattern, settings)
        if not names:
            warn(f"{key}: no file matches {pattern!r} in {settings.file.parent}.")
        if table := _versioned_table(names, settings):
            warn(
                f"{key}: {table} is a Delta or Hudi table, which keeps the files of rows that it has since changed or "
                "deleted, and those count too. Export its current rows to another folder."
            )
        # With "*.csv" for the log and "esiti*.csv" for outcomes, the pattern that says more about a file decides.
        closeness = len(re.sub(r"[*?]", "", str(settings.resolve(pattern))))
        for name in names:
            path = locate(name, settings).resolve()
            best, known_as = closest.get(path, (-1, name))
            if closeness > best:
                closest[path], kinds[known_as] = (closeness, known_as), kind
    return dict(sorted(kinds.items(), key=lambda entry: entry[1]))


def _versioned_table(names: list[str], settings: Settings) -> Path | None:
    folders = sorted({folder for name in names if name.endswith(".parquet") for folder in Path(name).parents})
    marked = (folder for folder in folders for mark in _TABLE_LOGS if (settings.file.parent / folder / mark).is_dir())
    return next(marked, None)


def locate(name: str, settings: Settings) -> Path:
    """The path of a file that was found on disk. Unlike in the settings, a leading ~ is no home folder."""
    return settings.file.parent / name


def would_be_loaded(path: Path, settings: Settings) -> bool:
    """Whether writing to `path` could overwrite one of the log's files, or add to them."""
    patterns = [pattern for _, own in file_patterns(settings).values() for pattern in own]
    target = path.resolve()
    return any(target.match(str(settings.resolve(pattern).resolve())) for pattern in patterns) or any(
        locate(name, settings).resolve() == target for pattern in patterns for name in matching_names(pattern, settings)
    )


def matching_names(pattern: str, settings: Settings) -> list[str]:
    expanded = Path(pattern).expanduser()
    if settings.resolve(pattern).is_file():  # a name such as log[1].csv is not a pattern
        found = [str(expanded)]
    else:
        found = glob.glob(str(expanded), root_dir=settings.file.parent, recursive=True)  # noqa: PTH207
    return sorted((Path(name).as_posix() for name in found if _is_input(name, settings)), key=natural_order)


def _is_input(name: str, settings: Settings) -> bool:
    path = locate(name, settings).resolve()
    if not path.is_file() or is_litter(name, path.stat().st_size) or path == settings.file.resolve():
        return False
    workspace = settings.workspace.resolve()
    return not (path.is_relative_to(workspace) and _OWN_FILES.fullmatch(path.relative_to(workspace).parts[0]))


@contextmanager
def known_hashes(store: Store) -> Iterator[dict[tuple[str, str], str]]:
    """Yield the files' hashes by name and signature, and store those that are added meanwhile."""
    stored = {(file, signature): sha256 for file, signature, sha256 in store.rows("FROM file_hashes")}
    yield (known := dict(stored))
    if added := [(*key, sha256) for key, sha256 in known.items() if key not in stored]:
        with store.transaction():
            store.execute(
                "DELETE FROM file_hashes WHERE file IN (SELECT unnest($files))", files=[row[0] for row in added]
            )
            store.relation(pl.DataFrame(added, orient="row")).insert_into("file_hashes")


def identify(store: Store, settings: Settings, name: str, kind: FileKind, known: dict[tuple[str, str], str]) -> Source:
    """Hash the file, unless it has not been touched since it was last hashed. `known` gains its hash."""
    path, start_sha256 = locate(name, settings), None
    try:
        status, now = path.stat(), time.time_ns()
        signature = _signature(status)
        sha256 = known.get((name, signature))
        if not sha256:
            last_size = "SELECT max(bytes) FROM file_ends JOIN loads ON id = load_id WHERE held_by = $name"
            start = store.value(last_size, name=name) if status.st_size > limits.ENCODING_WITHIN_BYTES else None
            start_sha256, sha256 = _bytes_sha256(path, start or 0)
            sha256 = in_partition(sha256, name)
            if now - status.st_ctime_ns > _MIN_AGE_NANOSECONDS:
                known[name, signature] = sha256
    except OSError as error:
        raise InputRefused(f"{name} cannot be read: {error.strerror}. Mend that and run again.") from None
    return Source(kind, name, path, signature, sha256, start_sha256)


def _bytes_sha256(path: Path, start: int = 0) -> tuple[str, str]:
    """Return the hashes of the first `start` bytes and of them all, in one pass."""
    with path.open("rb") as file:
        digest = hashlib.sha256()
        while block := file.read(min(start - file.tell(), limits.MIB)):
            digest.update(block)
        return digest.hexdigest(), hashlib.file_digest(file, lambda: digest).hexdigest()


def in_partition(sha256: str, name: str) -> str:
    """Return the hash by which a file with these bytes is known under this name."""
    values = partition_values(name)
    return hashlib.sha256(json.dumps([sha256, values], sort_keys=True).encode()).hexdigest() if values else sha256


def _signature(status: os.stat_result) -> str:
    # No program can set the ctime, so a copy that preserves times still shows.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def follow_renames(store: Store, sources: list[Source]) -> None:
    """Record the new name of each renamed file, so that rotating log.csv to log.1.csv replaces no rows."""
    holders: dict[tuple[str, str], list[str]] = {}
    for source in sources:
        holders.setdefault((source.kind, source.sha256), []).append(source.name)
    with store.transaction():
        for load_id, kind, sha256, held_by in store.rows("SELECT id, kind, sha256, held_by FROM heads"):
            names = holders.get((kind, sha256))
            if names and held_by not in names:
                store.execute("UPDATE loads SET held_by = $name WHERE id = $id", name=names[0], id=load_id)
        if any(partition_values(source.name) for source in sources):
            _follow_moves(store, sources)


def _follow_moves(store: Store, sources: list[Source]) -> None:
    """Make a file that was moved to another partition a new version of itself, so that its rows do not count twice."""
    heads = store.rows(
        """SELECT id, kind, heads.sha256, held_by, signature FROM heads LEFT JOIN file_hashes
           ON file_hashes.file = held_by AND file_hashes.sha256 = heads.sha256 ORDER BY id DESC"""
    )
    on_disk, held = {source.name for source in sources}, {head[3] for head in heads}
    gone = [head for head in heads if head[3] not in on_disk]
    for source in (source for source in sources if source.name not in held):
        # A move keeps size and time, which tell it from a new partition with the bytes of one that was deleted.
        stamp = source.signature.split()[:2]
        alike = [head for head in gone if head[1] == source.kind and (not head[4] or head[4].split()[:2] == stamp)]
        try:
            sha256 = _bytes_sha256(source.path)[1] if alike else ""
        except OSError:  # loading it will say why
            continue
        if head := next((head for head in alike if head[2] in (sha256, in_partition(sha256, head[3]))), None):
            gone.remove(head)
            store.execute("UPDATE loads SET held_by = $name WHERE id = $id", name=source.name, id=head[0])
            warn(
                f"{head[3]} was moved to {source.name}, and is read again as a new version, with that folder's values."
            )


def first_version_id(store: Store, kind: FileKind, name: str) -> int | None:
    """The id of the load of this file's first version, if any. The view `heads` has each file's latest load."""
    query = "SELECT arg_max(series, id) FROM heads WHERE kind = $kind AND held_by = $name"
    series: int | None = store.value(query, kind=kind, name=name)
    return series


def is_loaded(store: Store, source: Source) -> bool:
    """Whether the store has these bytes. A file that went back to an earlier version of itself counts as new."""
    return bool(
        store.value(
            """SELECT 1 FROM loads WHERE status <> 'refused' AND kind = $kind AND sha256 = $sha256
               AND (series IS DISTINCT FROM $series OR id IN (SELECT id FROM heads))""",
            kind=source.kind,
            sha256=source.sha256,
            series=first_version_id(store, source.kind, source.name),
        )
    )


def returns_to_earlier_snapshot(store: Store, source: Source, sources: Sequence[Source]) -> bool:
    """Whether a file with an earlier snapshot's bytes is the newest export, by name and by time, and no backup."""
    decisions = {other.name: other for other in sources if other.kind == "decisions"}
    current = store.rows(
        "SELECT held_by, sha256 FROM loads WHERE kind = 'decisions' AND status = 'loaded' ORDER BY id DESC LIMIT 1"
    )
    if not current or source.name != list(decisions)[-1] or source.sha256 == current[0][1]:
        return False
    if store.value("SELECT 1 FROM loads WHERE file = $name AND sha256 = $sha", name=source.name, sha=source.sha256):
        return False
    held = decisions.get(current[0][0])
    return not held or source.path.stat().st_mtime_ns > held.path.stat().st_mtime_ns
