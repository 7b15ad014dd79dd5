"""Read JSON objects, one on each line or all in one array. A key that an object lacks is blank there."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain

import polars as pl

from equita.pipeline.database import Connection, connect
from equita.pipeline.read import limits
from equita.pipeline.read.cells import PADDING, RawBatch, cell_column, number_as_text, number_column, select_wanted
from equita.pipeline.read.formats.text_blocks import TextBlock
from equita.pipeline.read.header import WantedColumns, check_width
from equita.schemas.errors import InputRefused

_OBJECTS_SAMPLED = 1_000
_CONVERT = (
    "Export one object for each case, as with pandas' orient=\"records\", or convert it, as with: jq -c '.data[]'"
)
_DECODER = json.JSONDecoder(strict=False)
_NESTED = ["OBJECT", "ARRAY"]
_SPACE = re.compile(r"[ \t\n]*")
_REST_OF_NUMBER = re.compile(r"[-+.eE0-9]*\Z")

# JSON forbids a control character in a text, but exports by hand leave tabs there: it is read as a space.
_SPACED = r"regexp_replace(line, '[\x00-\x1f]', ' ', 'g')"
_OBJECTS = f""""row", CASE WHEN NOT starts_with(line, '{{') THEN NULL
                WHEN json_valid(line) THEN line WHEN json_valid({_SPACED}) THEN {_SPACED} END AS object"""
# Each object's keys, as one JSON text, and its values and their types, all in its own order: a repeated key is seen.
_MEMBERS = """"row", to_json(json_keys(object))::VARCHAR AS keys, json_extract_string(object, '$.*') AS values,
              json_type(object, '$.*') AS types"""

# A part of the file: the `row` and the text (`line`) of each of its objects, and the progress.
_Part = tuple[pl.DataFrame, float]


def json_lines(blocks: Iterable[TextBlock]) -> Iterator[_Part]:
    for block in blocks:
        lines = block.numbered_lines().with_columns(pl.col("line").str.strip_chars(PADDING))
        yield lines.filter(pl.col("line") != ""), block.progress


def json_array(blocks: Iterator[TextBlock]) -> Iterator[_Part]:
    """Cut an array into its items, so that it is never in memory whole. Its rows are its items, from 1."""
    text, row = "", 0
    expected = "["  # the signs that may come next; a line feed, which is skipped as space, once the array is closed
    for block in chain(blocks, [None]):
        text, at = text + (block.text.decode() if block else ""), 0
        items: list[str] = []
        while (at := _skip_space(text, at)) < len(text):
            if text[at] in expected:
                expected, at = {"[": "]", ",": "", "]": "\n"}[text[at]], at + 1
                continue
            if expected == "\n":
                raise InputRefused("it has more text after its JSON array. Save each array as its own file.")
            if expected == ",]":
                raise _broken_array(row + 1)
            try:
                end = _DECODER.raw_decode(text, at)[1]
            except (ValueError, RecursionError):
                if block and len(text) - at <= limits.LINE_BYTES:  # it may go on in the next block
                    break
                raise _broken_array(row + 1) from None
            if block and _REST_OF_NUMBER.match(text, end):
                break
            row += 1
            items.append(text[at:end])
            expected, at = ",]", end
        text = text[at:]
        rows = pl.int_range(row - len(items) + 1, row + 1, eager=True)
        yield pl.DataFrame({"row": rows, "line": pl.Series(items, dtype=pl.String)}), block.progress if block else 1
    if expected != "\n":
        raise _broken_array(row + 1)


def _skip_space(text: str, at: int) -> int:
    return space.end() if (space := _SPACE.match(text, at)) else at


def _broken_array(row: int) -> InputRefused:
    return InputRefused(
        f"its JSON array is cut short or broken at row {row} (its items count from 1), or that item is longer than "
        f"{limits.LINE_BYTES // limits.MIB} MiB. Export it again."
    )


class JsonReader:
    def __init__(self, parts: Iterator[_Part]) -> None:
        self._parts: Iterator[_Part] = ((_members(lines), progress) for lines, progress in parts if lines.height)
        self._names: dict[str, None] = {}  # of the first objects' plain values
        self._is_empty, self._is_one_nested_object = True, False
        if first := next(self._parts, None):
            self._parts, self._is_empty = chain([first], self._parts), False
            top = first[0].head(_OBJECTS_SAMPLED)
            shapes = top.select("keys", "types").drop_nulls().unique(maintain_order=True).rows()
            sample = [pair for keys, types in shapes for pair in zip(json.loads(keys), types, strict=True)]
            if not sample:
                raise InputRefused(
                    f"it is JSON, but neither an array of objects nor one object on each line. {_CONVERT}"
                )
            self._names = dict.fromkeys(key for key, kind in sample if kind not in _NESTED)
            self._is_one_nested_object = top.height == 1 and any(kind in _NESTED for _, kind in sample)

    def column_names(self) -> list[str]:
        check_width(len(self._names))
        return list(self._names)

    def cells(self, wanted: WantedColumns) -> Iterator[RawBatch]:
        found: set[str] = set()  # the wanted names, as the objects read so far spell them
        for objects, progress in self._parts:
            objects = objects.filter(pl.col("keys").ne_missing("[]"))
            places = {}
            for keys in objects["keys"].unique().drop_nulls():
                names = json.loads(keys)
                check_width(len(names))
                places[keys] = wanted.positions(names)
                found.update(names[at] for at in chain.from_iterable(places[keys].values()))
            frame = _wanted_cells(objects, places, wanted.positions(list(found)))
            if self._is_one_nested_object and (frame["malformed"].any() or wanted.absent_from(self.column_names())):
                raise InputRefused(f"it is one JSON object, with the cases nested inside it. {_CONVERT}")
            yield RawBatch(frame, progress)
        seen = [*self.column_names(), *sorted(found.difference(self._names))]
        if wanted.absent_from(seen) and not self._is_empty:
            raise wanted.refusal([seen])


@cache
def _parser() -> Connection:
    return connect(threads=1, temp_directory="")


def _members(lines: pl.DataFrame) -> pl.DataFrame:
    """Return `_MEMBERS` of each line: NULL unless it is one JSON object."""
    with _parser().cursor() as cursor:
        objects = cursor.from_arrow(lines.to_arrow(compat_level=pl.CompatLevel.newest())).select(_OBJECTS)
        return pl.DataFrame(objects.select(_MEMBERS).to_arrow_table())  # pl() would copy the lists again


def _wanted_cells(
    objects: pl.DataFrame, places: dict[str, dict[str, list[int]]], columns: Iterable[str]
) -> pl.DataFrame:
    """Return a `RawBatch`'s frame. `places` has the positions of the wanted columns, for each value of `keys`."""
    layout = objects["keys"].cast(pl.Enum(list(places))).to_physical()
    positions: dict[str, list[int]] = {}
    picks: list[pl.Expr] = []  # for each cell, its position in every object
    for key in columns:
        # A repeated key gets two cells, its first value and its last.
        for ends in dict.fromkeys(tuple(own.get(key, [None])[end] for own in places.values()) for end in (0, -1)):
            positions.setdefault(key, []).append(len(picks))
            picks.append(pl.lit(pl.Series(ends, dtype=pl.Int64).gather(layout)))
    texts = {cell_column(cell): pl.col("values").list.get(at) for cell, at in enumerate(picks)}
    kinds = {number_column(cell): pl.col("types").list.get(at) for cell, at in enumerate(picks)}
    grid = (
        objects.select("row", "keys", **texts, **kinds)
        .with_columns(
            malformed=pl.any_horizontal(pl.col("keys").is_null(), pl.col(list(kinds)).is_in(_NESTED)).fill_null(False)
        )
        .with_columns(pl.when(~pl.col("malformed")).then(pl.col(list(texts))), pl.col(list(kinds)).eq_missing("DOUBLE"))
    )
    for text, is_float in zip(grid.select(*texts), grid.select(*kinds), strict=True):
        if is_float.any():
            is_float &= text.str.contains("[^-0-9]")  # a very long whole number keeps its digits
            grid = grid.with_columns(
                number_as_text(text.cast(pl.Float64, strict=False)).zip_with(is_float, text), is_float
            )
    return select_wanted(grid, positions)
