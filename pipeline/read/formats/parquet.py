"""Parquet. Its types are spelled as text that reads back in one way only."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import BinaryIO

import polars as pl
import pyarrow as pa

from equita.pipeline.read import limits
from equita.pipeline.read.cells import Cells, cell_column, gather, number_as_text, number_column
from equita.pipeline.read.header import Wanted, check_width
from equita.schemas.errors import InputRefused


class Parquet:
    def __init__(self, file: BinaryIO) -> None:
        from pyarrow.parquet import ParquetFile

        with _refusing_damage():
            self._file = ParquetFile(file, buffer_size=limits.MIB, pre_buffer=False)
            self._fields = list(self._file.schema_arrow)
        check_width(len(self._fields))

    def column_names(self) -> list[str]:
        return [field.name for field in self._fields if not pa.types.is_nested(field.type)]

    def cells(self, wanted: Wanted) -> Iterator[Cells]:
        names = [field.name for field in self._fields]
        if wanted.absent_from(names):
            raise wanted.refusal([names])
        read = [names[position] for position in chain.from_iterable(wanted.positions(names).values())]
        done, total = 0, self._file.metadata.num_rows
        with _refusing_damage():
            for batch in self._file.iter_batches(
                min(limits.BATCH_ROWS, limits.BATCH_CELLS // len(read)), columns=list(dict.fromkeys(read))
            ):
                columns = [pl.int_range(done + 1, done + batch.num_rows + 1, eager=True).alias("row")]
                for position, (name, array) in enumerate(zip(batch.schema.names, batch.columns, strict=True)):
                    values = pl.Series(name, array)
                    is_number = pl.repeat(values.dtype.is_numeric(), len(values), eager=True)
                    columns += [_as_text(values).alias(cell_column(position)), is_number.alias(number_column(position))]
                done += batch.num_rows
                yield Cells(gather(pl.DataFrame(columns), wanted.positions(batch.schema.names)), done / total)


def _as_text(values: pl.Series) -> pl.Series:
    dtype = values.dtype
    if dtype.is_float() or dtype.is_decimal():
        return number_as_text(values)
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        return values.dt.convert_time_zone("UTC").dt.to_string("%Y-%m-%dT%H:%M:%SZ")
    if isinstance(dtype, pl.Datetime):
        return values.dt.to_string("%Y-%m-%d %H:%M:%S")
    try:
        if not dtype.is_nested():
            return values.cast(pl.String)
    except pl.exceptions.PolarsError:
        pass
    raise InputRefused(f"column {values.name!r} has the type {dtype}. Export it as text, numbers or dates.")


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError):
        raise InputRefused("it is a Parquet file that is cut short or damaged. Copy or export it again.") from None
