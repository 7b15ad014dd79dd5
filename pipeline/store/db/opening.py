"""Open the store: lock the workspace, create, check and migrate the file, and explain the failures."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from filelock import FileLock, Timeout

from equita.pipeline.database import connect
from equita.pipeline.files import replacing
from equita.pipeline.progress import warn
from equita.pipeline.store.db import formats
from equita.pipeline.store.db.scrubbing import scrub_if_requested
from equita.pipeline.store.db.store import Store, copy_prefix, owner_only, spill_folder
from equita.schemas.errors import EquitaError, StoreBusy, UsageError
from equita.schemas.settings import Settings

_RESTORE = "Restore it from a backup, or move it away: the next run then loads the log's files into a new store."


def store_path(settings: Settings) -> Path:
    return settings.workspace / "store.duckdb"


@contextmanager
def open_store(settings: Settings) -> Iterator[Store]:
    """Open the workspace's store under an exclusive lock, creating or migrating it first if need be."""
    path = store_path(settings)
    with _locked(path), _explaining_failures(path), _spilling(path):
        if not path.exists():
            _create(path)
        _drop_foreign_log(path)
        version = _format_version(path)
        path.chmod(0o600)  # a restored backup may have lost its mode
        with closing(Store(path)) as store:
            formats.migrate(store, version)
            scrub_if_requested(store, settings)
            yield store


@contextmanager
def open_store_copy(settings: Settings) -> Iterator[Store]:
    """A private copy of the store, or a new one, in the system's temporary folder. The workspace is only read."""
    path = store_path(settings)
    with TemporaryDirectory(prefix=copy_prefix(path)) as folder:
        copy = Path(folder, path.name)
        with _explaining_failures(copy), _spilling(copy):
            if path.exists():
                with _locked(path) if path.with_suffix(".lock").exists() else nullcontext():
                    is_foreign = _has_foreign_log(path)
                    if not is_foreign:
                        _format_version(path)
                    for file in path.parent.glob(f"{path.name}*"):  # with the log that a killed run leaves
                        if file.suffix == ".duckdb" or (file.suffix == ".wal" and not is_foreign):
                            shutil.copyfile(file, copy.with_name(file.name))
            version = _format_version(copy) if copy.exists() else 0
            with closing(Store(copy, is_copy=True)) as store:
                formats.migrate(store, version)
                yield store


@contextmanager
def open_memory_store() -> Iterator[Store]:
    """An empty store that lasts for the `with` block, and uses no file, lock or umask."""
    with closing(Store(None)) as store:
        formats.migrate(store, 0)
        yield store


def open_existing_store(settings: Settings) -> AbstractContextManager[Store]:
    if not store_path(settings).exists():
        raise UsageError(f"{settings.workspace} holds no store yet. Load the log first: equita run")
    return open_store(settings)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Hold the workspace's lock. The system drops it when its process dies, so it is never stale."""
    with ExitStack() as held:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            held.enter_context(FileLock(path.with_suffix(".lock"), timeout=0, mode=0o600))
        except Timeout:
            raise StoreBusy(f"Another equita command holds {path}. Try again when it has finished.") from None
        except OSError as error:
            raise EquitaError(
                f"The workspace {path.parent} cannot be written: {error.strerror}. Mend that, or set system.workspace."
            ) from None
        yield


@contextmanager
def _spilling(path: Path) -> Iterator[None]:
    folder = spill_folder(path)
    shutil.rmtree(folder, ignore_errors=True)  # a killed run leaves rows there
    folder.mkdir(mode=0o700)
    try:
        yield
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _explaining_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, OSError) as error:
        cause = str(error).partition("\n")[0]
        if any(os.strerror(code) in cause for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)):
            raise EquitaError(
                f"The workspace {path.parent} cannot be written ({cause}). Free some disk space and run again: "
                "nothing is lost, and the last published metrics stand."
            ) from None
        if "Could not set lock" in cause:
            raise StoreBusy(f"Another program has {path} open. Close it, and query metrics.duckdb instead.") from None
        if "checksum" in cause or "Could not read" in cause:
            raise EquitaError(f"{path} is damaged ({cause}). {_RESTORE}") from None
        raise


def _create(path: Path) -> None:
    _log_path(path).unlink(missing_ok=True)  # it belonged to a store that was moved away
    with replacing(path) as partial, closing(Store(partial)) as store:
        formats.migrate(store, 0)
        with owner_only():
            store.execute("CHECKPOINT")


def _log_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.wal")


def _has_foreign_log(path: Path) -> bool:
    """Whether the write-ahead log is of another file, as when a backup is copied over a store that had crashed."""
    try:
        if _log_path(path).exists():
            connect(path, read_only=True).close()
    except duckdb.Error as error:
        return "replaying WAL" in str(error) and "does not match" in str(error)
    return False


def _drop_foreign_log(path: Path) -> None:
    if _has_foreign_log(path):
        _log_path(path).unlink()
        warn(f"{_log_path(path)} was left by another store than this one, which seems restored. It is deleted.")


def _format_version(path: Path) -> int:
    """The store's format, read without writing, so that a file which is refused stays as it was."""
    try:
        with connect(path, read_only=True) as connection:
            ((version,),) = connection.sql("SELECT coalesce(max(version), 0) FROM formats").fetchall()
    except duckdb.Error as error:
        cause = str(error).partition("\n")[0]
        if "Could not set lock" in cause:
            raise
        if "Permission denied" in cause:
            raise EquitaError(f"{path} is readable by its owner only. Run equita as that user.") from None
        if "version number" in cause:
            raise EquitaError(
                f"{path} was written by a newer DuckDB. Upgrade equita; the store is untouched."
            ) from None
        raise EquitaError(f"{path} is damaged, or is not a store of equita ({cause}). {_RESTORE}") from None
    if version > len(formats.MIGRATIONS):
        raise EquitaError(
            f"{path} has format {version}, from a newer equita; this one reads up to format "
            f"{len(formats.MIGRATIONS)}. Upgrade equita; the store is untouched."
        )
    return int(version)
