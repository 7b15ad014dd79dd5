"""Sample the tables of a log's files, and compare them: which renamed a column, and which repeat each other."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

import polars as pl

from equita.pipeline.progress import warn
from equita.pipeline.read.formats import TableOpener, tables
from equita.pipeline.read.header import WantedColumns, column_key
from equita.schemas.errors import InputRefused
from equita.schemas.log_settings import Log

_TABLES_SAMPLED = 40
_SAMPLE_ROWS = 50_000
_HEAD_ROWS = 20_000
_MIN_REPEATED_ROWS = 20
_RUN_ROWS = 12  # so many consecutive rows do not agree by chance, however few their values
_MOSTLY = 0.7

Sampled = TypeVar("Sampled")


@dataclass(frozen=True)
class TableSample:
    """Rows of one file, or of one member of a zip, as the frames of a `RawBatch`."""

    path: Path
    names: dict[str, str]  # by key
    spread: pl.DataFrame  # taken at even steps, with the last row
    head: pl.DataFrame

    def renamed(self, keys: dict[str, str]) -> "TableSample":
        columns = {f"{part}:{old}": f"{part}:{new}" for old, new in keys.items() for part in ("text", "number")}
        spread, head = (frame.rename(columns, strict=False) for frame in (self.spread, self.head))
        return replace(self, names={keys.get(k, k): name for k, name in self.names.items()}, spread=spread, head=head)


@dataclass(frozen=True)
class LogSample:
    names: dict[str, str]  # by key, as the newest table has them
    rows: pl.DataFrame  # with `table`, the number of each row's table
    aliases: dict[str, list[str]]
    not_in_all: list[str]
    files_repeat: bool  # each holds the rows of the one before; then `rows` has only the last
    other_files: list[Path]  # which have other columns, or cannot be read


def sample_log(paths: Sequence[Path], log: Log) -> LogSample:
    samples, refused = _sample_files(paths, log)
    # The log is the kind of table with most columns in all: others may be outcomes or a registry.
    base = max(reversed(samples), key=lambda one: sum(len(t.names) for t in samples if _is_same_kind(one, t)))
    kin = [sample for sample in samples if _is_same_kind(base, sample)]
    base, aliases, aligned = kin[-1], dict[str, list[str]](), []
    for sample in kin:
        renames = _renames(sample, base)
        for old, new in renames.items():
            known = aliases.setdefault(base.names[new], [])
            known += [sample.names[old]] if old not in map(column_key, known) else []
        aligned.append(sample.renamed(renames))
    keys = [key for key in base.names if all(key in sample.names for sample in aligned)]
    files_repeat = len(aligned) > 1 and all(_repeats(later, earlier, keys) for earlier, later in pairwise(aligned))
    frames = [sample.spread.with_columns(table=n) for n, sample in enumerate(aligned[-1:] if files_repeat else aligned)]
    rows = pl.concat(frames, how="diagonal").with_columns(pl.col(pl.Boolean).fill_null(False))
    others = {sample.path for sample in samples} - {sample.path for sample in kin}
    not_in_all = [name for key, name in base.names.items() if key not in keys]
    return LogSample(base.names, rows, aliases, not_in_all, files_repeat, sorted([*others, *refused]))


def _sample_files(paths: Sequence[Path], log: Log) -> tuple[list[TableSample], list[Path]]:
    """Return the samples, and the files that are refused. If all are, raise the refusal of the first."""
    samples, refusals = [], {}
    chosen = _spread(paths, _TABLES_SAMPLED)
    for path in chosen:
        try:
            with tables(path, log) as openers:
                members = _spread(openers, max(_TABLES_SAMPLED // len(chosen), 2))
                size = _SAMPLE_ROWS // min(len(chosen) * len(members), 10)
                found = [sample for opener in members if (sample := _sample(path, opener, size))]
            if not found:
                raise InputRefused("it has no rows to draft from. Name a file that has some.")
            samples += found
        except InputRefused as refusal:
            refusals[path] = re.sub(r"\blog\.(encoding|delimiter|sheet)\b(?: =)?", r"--\1", f"{path}: {refusal}")
        except (Exception, pl.exceptions.PanicException) as error:
            refusals[path] = f"{path}: it cannot be read ({type(error).__name__}). Export it again."
    if not samples:
        raise InputRefused(next(iter(refusals.values())))
    for message in refusals.values():
        warn(message)
    return samples, list(refusals)


def _spread(items: Sequence[Sampled], limit: int) -> list[Sampled]:
    """Return at most `limit` items at even steps, with the first and the last."""
    return [items[at] for at in sorted({n * (len(items) - 1) // (limit - 1) for n in range(limit)})]


def _sample(path: Path, opener: TableOpener, size: int) -> TableSample | None:
    with opener() as reader:
        wanted = WantedColumns.named(reader.column_names())
        if not wanted.required:
            raise InputRefused(
                "no row of column names was found. A log is a table with a header and two or more columns. "
                "Set log.delimiter if it is unusual."
            )
        frames = (cells.frame.filter(~pl.col("malformed")) for cells in reader.cells(wanted))
        rows = next((frame for frame in frames if frame.height), None)
    if rows is None:
        return None
    absent = (f"text:{key}" for key in wanted.keys if f"text:{key}" not in rows)
    rows = rows.with_columns(pl.lit(None, pl.String).alias(column) for column in absent)
    spread = rows.reverse().gather_every(-(-rows.height // size)).reverse()
    return TableSample(path, dict(wanted.required), spread, rows.head(_HEAD_ROWS).rechunk())


def _is_same_kind(one: TableSample, other: TableSample) -> bool:
    shared = len(one.names.keys() & other.names.keys())
    width = max(len(one.names), len(other.names))
    return 2 * shared > width or shared + len(_renames(other, one)) == width


def _renames(sample: TableSample, base: TableSample) -> dict[str, str]:
    """Pair the columns that only one of the tables has, where their values are alike: by place, or if only one fits."""
    old_keys, new_keys = list(sample.names), list(base.names)
    free = {key: _patterns(sample, key) for key in old_keys if key not in base.names}
    renames = {}
    for new in (key for key in new_keys if key not in sample.names):
        patterns = _patterns(base, new)
        fitting = [old for old, seen in free.items() if 2 * len(seen & patterns) >= max(len(seen), len(patterns), 1)]
        fitting = [old for old in fitting if old_keys.index(old) == new_keys.index(new)] or fitting
        if len(fitting) == 1:
            renames[fitting[0]] = new
            del free[fitting[0]]
    return renames


def _patterns(sample: TableSample, key: str) -> set[str]:
    """Return a column's values with 9 for each number, or, where they do not recur, with `a` for each word too."""
    text = sample.spread[f"text:{key}"].drop_nulls().str.to_lowercase().str.replace_all(r"\d+", "9")
    return set(text.str.replace_all(r"\w+", "a") if text.n_unique() > max(len(text) / 2, 10) else text) - {""}


def _repeats(later: TableSample, earlier: TableSample, keys: list[str]) -> bool:
    """Whether a file begins with all the rows of the one before, or holds most of them in runs that are no chance."""
    if later.path == earlier.path or earlier.head.height < _MIN_REPEATED_ROWS or not keys:
        return False
    old, new = (sample.head.select(f"text:{key}" for key in keys).hash_rows() for sample in (earlier, later))
    if old.equals(new.head(len(old))):
        return old.n_unique() > 1
    if old.n_unique() < _MOSTLY * len(old):
        old, new = (
            pl.DataFrame({str(n): rows.shift(n) for n in range(_RUN_ROWS)}).drop_nulls().hash_rows()
            for rows in (old, new)
        )
    is_whole = later.head.height >= _MOSTLY * earlier.head.height
    return is_whole and min(old.n_unique(), old.is_in(new.implode()).sum()) >= _MOSTLY * len(old)
