"""Read CSV and TSV. Arrow parses the regular lines, and Python's csv module the irregular ones."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain

import polars as pl
import pyarrow as pa
from pyarrow import csv as arrow_csv

from equita.pipeline.read import limits
from equita.pipeline.read.cells import PADDING, RawBatch, cell_column, is_blank, select_wanted
from equita.pipeline.read.formats.csv_records import RowLayout, UnclosedQuote, split_record, top_records
from equita.pipeline.read.formats.header_rows import Header, TopRows
from equita.pipeline.read.formats.text_blocks import TextBlock
from equita.pipeline.read.header import WantedColumns, filled_width
from equita.schemas.errors import InputRefused

_DELIMITERS = (";", "\t", ",", "|")
_ANNOUNCED = re.compile(r'"?sep=([^"\w])', re.IGNORECASE)
_QUOTED_LINE = re.compile(r'"(?=.*[;,|\t].*")(?:[^"]|"")*"[;,]*')
_REMEDY = " Set log.delimiter or log.encoding if they are unusual."
_WIDEST_PATTERN = 1_000  # a pattern for more cells outgrows the regex engine
_ARROW_DELIMITER = "\x1f"  # stands in for a delimiter of several bytes
_NO_LINES = pl.DataFrame(schema={"row": pl.Int64, "line": pl.String})


class DelimitedReader:
    def __init__(self, first: TextBlock, others: Iterator[TextBlock], delimiter: str | None) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_BYTES))  # process-wide, so not set on import
        self._first, self._others = first, others
        self._top = [line.decode() for line in first.text.split(b"\n", 2 * limits.HEADER_WITHIN_ROWS)[:-1]]
        stated = delimiter or (announced[1] if (announced := _ANNOUNCED.match(self._top[0])) else None)
        self._tables = {sign: top_records(self._top, sign) for sign in ((stated,) if stated else _DELIMITERS)}
        self.lines: int | None = None  # how many the file has, once it is read and no quote is left open

    def column_names(self) -> list[str]:
        if not (names := max((table.likely_names() for table in self._tables.values()), key=len)):
            self._check_quoted_whole()
        return names

    def cells(self, wanted: WantedColumns, only: Iterable[TextBlock] | None = None) -> Iterator[RawBatch]:
        """Yield all the rows, or `only` those of these later blocks of the file."""
        delimiter, header = self._find_header(wanted)
        table, first, skipped = self._tables[delimiter], self._first, header.end
        positions = wanted.positions(header.names)
        places = sorted(set(chain.from_iterable(positions.values())))
        first_rows = table.rows[skipped : skipped + limits.HEADER_WITHIN_ROWS]
        parser = _BlockParser(RowLayout.of(delimiter, header.names, first_rows), places)
        body = TextBlock(first.text.split(b"\n", skipped)[-1], skipped + 1, first.lines - skipped, first.progress)
        for block in only or chain([body], self._others):
            yield header.batch(select_wanted(parser.parse(block), positions), block.progress, wanted)
        self.lines = None if parser.has_open_record else block.first_line + block.lines - 1
        if (rows_above := table.rows_above(header, places)) or parser.has_open_record:
            yield header.batch(select_wanted(parser.finish(), positions), 1, wanted, rows_above)

    def _find_header(self, wanted: WantedColumns) -> tuple[str, Header]:
        """Return the first header with the wanted columns under any delimiter, and that delimiter."""
        # Nearly always it is the first row, which spares a search of the others under each wrong delimiter.
        for find in (partial(TopRows.header, within=1), TopRows.header, TopRows.two_row_header):
            if found := [(sign, header) for sign, table in self._tables.items() if (header := find(table, wanted))]:
                return min(found, key=lambda pair: pair[1].start)
        if b"\x00" in self._first.text[:4]:
            raise InputRefused('it is not plain text. If it is UTF-16 with no mark, set log.encoding = "utf-16-le".')
        self._check_quoted_whole()
        rows = (table.rows[: limits.HEADER_WITHIN_ROWS] for table in self._tables.values())
        raise wanted.refusal(chain.from_iterable(rows), _REMEDY)

    def _check_quoted_whole(self) -> None:
        """Refuse a file whose lines are each one quoted cell, which holds the delimiters."""
        lines = [line for line in self._top if line.strip(PADDING)]
        if 2 * sum(bool(_QUOTED_LINE.fullmatch(line.strip(PADDING))) for line in lines) > len(lines):
            raise InputRefused(
                "each of its lines is quoted whole, as one cell. A spreadsheet does that to a file that it opened "
                "with the wrong delimiter. Use the original export, or split the column (Data, Text to Columns) and "
                "save it again."
            )


class _BlockParser:
    """Parses the cells at `positions`, block by block. A record that a block leaves open is carried to the next."""

    def __init__(self, layout: RowLayout, positions: Sequence[int]) -> None:
        self._layout, self._positions = layout, positions
        self._cells = [cell_column(position) for position in positions]
        self._schema = pl.Schema({"row": pl.Int64(), **dict.fromkeys(self._cells, pl.String())})
        self._schema["malformed"] = pl.Boolean()
        self._carried = _NO_LINES

    @property
    def has_open_record(self) -> bool:
        return not self._carried.is_empty()

    def parse(self, block: TextBlock) -> pl.DataFrame:
        if not self.has_open_record and b'"' not in block.text:
            grid = self._parse_regular(block.text, block.rows())
            if grid is not None and not self._may_hold_empty_rows(grid):
                return grid
        return self._parse_mixed(pl.concat([self._carried, block.numbered_lines()]), is_last=False)

    def finish(self) -> pl.DataFrame:
        return self._parse_mixed(self._carried, is_last=True)

    def _may_hold_empty_rows(self, grid: pl.DataFrame) -> bool:
        # Testing first what needs no copy leaves few rows, if any, to strip.
        grid = grid.filter((pl.col(self._cells[0]) < "!") | (pl.col(self._cells[0]) >= "\x7f"))
        return not grid.is_empty() and not grid.filter(map(is_blank, self._cells)).is_empty()

    def _parse_regular(self, text: bytes, rows: pl.Series) -> pl.DataFrame | None:
        """Parse the lines with Arrow. Return None unless each is one row of the usual width."""
        if rows.is_empty():
            return self._schema.to_frame()
        delimiter, names = self._layout.delimiter, [cell_column(position) for position in range(self._layout.width)]
        if not delimiter.isascii():
            text, delimiter = text.replace(delimiter.encode(), _ARROW_DELIMITER.encode()), _ARROW_DELIMITER
        surplus = names[len(self._layout.header) :]
        read = [*self._cells, *surplus]
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(text),
                arrow_csv.ReadOptions(column_names=names, block_size=len(text) + 1, use_threads=False),
                arrow_csv.ParseOptions(delimiter=delimiter),
                arrow_csv.ConvertOptions(
                    include_columns=read, column_types=dict.fromkeys(read, pa.string()), check_utf8=False
                ),
            )
        except pa.ArrowInvalid:
            return None
        if table.num_rows != len(rows):
            return None
        overflows = pl.any_horizontal(False, *(~is_blank(name) for name in surplus))
        grid = pl.DataFrame(table).with_columns(rows).select("row", *self._cells, malformed=overflows)
        if delimiter != self._layout.delimiter:
            return grid.with_columns(pl.col(pl.String).str.replace_all(delimiter, self._layout.delimiter, literal=True))
        return grid

    def _parse_mixed(self, lines: pl.DataFrame, is_last: bool) -> pl.DataFrame:
        is_regular, is_empty = self._classify(lines["line"])
        starts = (~is_regular & ~is_empty).arg_true().to_list()
        irregular, continued, stop = self._parse_irregular(lines, starts, is_last)
        self._carried = lines.slice(stop)
        regular = lines.filter((is_regular & ~is_empty).scatter(continued, False)).filter(
            pl.col("row") < self._carried["row"][0] if self._carried.height else True
        )
        grid = self._parse_regular(regular["line"].str.join("\n").item().encode() + b"\n", regular["row"])
        if grid is None:
            raise InputRefused("its rows cannot be split into cells. Export it again, or set log.delimiter.")
        return pl.concat([grid, irregular]).sort("row") if irregular.height else grid

    def _classify(self, lines: pl.Series) -> tuple[pl.Series, pl.Series]:
        """Flag the lines that are one whole row, which Arrow reads as Python does, and the empty lines."""
        delimiter, width = f"\\x{{{ord(self._layout.delimiter):x}}}", self._layout.width
        is_empty = lines.str.contains(f'^(?:[{PADDING}{delimiter}]|"")*$')
        if width > _WIDEST_PATTERN:
            return lines.is_null(), is_empty
        cell = f'(?:"(?:[^"]|"")*"| *(?:[^" {delimiter}][^{delimiter}]*)?)'
        return lines.str.contains(f"^{cell}(?:{delimiter}{cell}){{{width - 1}}}$"), is_empty

    def _parse_irregular(
        self, numbered: pl.DataFrame, starts: list[int], is_last: bool
    ) -> tuple[pl.DataFrame, list[int], int]:
        """Return the records that begin at `starts`, their continuation lines, and where an unclosed one begins."""
        lines = numbered["line"].to_list() if starts else []
        first_row = numbered["row"][0] if starts else 0
        records: list[tuple[object, ...]] = []
        continued: list[int] = []
        stop = numbered.height
        for start in starts:
            if continued and start <= continued[-1]:
                continue
            try:
                cells, length = split_record(lines, start, self._layout.delimiter)
            except UnclosedQuote:
                if not is_last:
                    stop = start
                    break
                cells, length = None, 1
            if cells is not None and not filled_width(cells):
                continued.extend(range(start + 1, start + length))
            elif cells and self._layout.fits(cells) and not self._has_stray_quotes(lines, start, length):
                records.append((first_row + start, *(cells[position] for position in self._positions), False))
                continued.extend(range(start + 1, start + length))
            else:
                records.append((first_row + start, *(None for _ in self._positions), True))
        return pl.DataFrame(records, self._schema, orient="row"), continued, stop

    def _has_stray_quotes(self, lines: Sequence[str], start: int, length: int) -> bool:
        return length > 1 and self._layout.are_rows(lines[start : start + length])
