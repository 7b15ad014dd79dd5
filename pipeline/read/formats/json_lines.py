"""JSON Lines: one object on each line. A key that a line lacks is blank there."""

import json
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain

import polars as pl

from equita.pipeline.read import limits
from equita.pipeline.read.cells import PADDING, Cells, cell_column, gather, number_as_text, number_column
from equita.pipeline.read.formats.json_shape import Pairs, UsualShape
from equita.pipeline.read.formats.lines import Block
from equita.pipeline.read.header import Wanted, check_width, column_key
from equita.schemas.errors import InputRefused

_LINES_SAMPLED = 1_000
# Objects arrive as tuples of pairs, so that a repeated key is seen. NaN is how Python writes a missing number.
_DECODER = json.JSONDecoder(
    object_pairs_hook=tuple, parse_constant=lambda word: None if word == "NaN" else word, strict=False
)


class JsonLines:
    def __init__(self, first: Block, others: Iterator[Block]) -> None:
        top = [line.decode() for line in first.text.split(b"\n", _LINES_SAMPLED)[:-1]]
        self._sample = [pairs for line in top if (pairs := _parse(line))]
        if not self._sample or first.text.lstrip().startswith((b"[\n", b"[{")):
            raise InputRefused(
                "it is not JSON Lines, which has one whole object on each line. Convert it, as with: jq -c '.[]'"
            )
        self._blocks = chain([first], others)

    def column_names(self) -> list[str]:
        names = dict.fromkeys(key for pairs in self._sample for key, value in pairs if not _is_nested(value))
        check_width(len(names))
        return list(names)

    def cells(self, wanted: Wanted) -> Iterator[Cells]:
        picker = _Picker(wanted, UsualShape.of(self._sample))
        for block in self._blocks:
            yield Cells(picker.pick(block), block.progress)
        seen = [*self.column_names(), *sorted(picker.seen.difference(self.column_names()))]
        if wanted.absent_from(seen):
            raise wanted.refusal([seen])


class _Picker:
    """Takes the wanted keys from each line. Each has two places: its first value and, if repeated, another."""

    def __init__(self, wanted: Wanted, usual: UsualShape | None) -> None:
        self._usual = usual
        self._keys = list({**wanted.required, **wanted.optional})
        self._positions = {key: (2 * index, 2 * index + 1) for index, key in enumerate(self._keys)}
        self._layout = lru_cache(maxsize=limits.COLUMNS)(self._find_layout)
        self.seen: set[str] = set()

    def _find_layout(self, names: tuple[str, ...]) -> list[int]:
        """Where the values of each place stand in a line with these keys; -1 when nowhere."""
        check_width(len(names))
        found: dict[str, list[int]] = {}
        for index, name in enumerate(names):
            if (key := column_key(name)) in self._positions:
                found.setdefault(key, []).append(index)
                self.seen.add(name)
        return [found.get(key, [-1])[end] for key in self._keys for end in (0, -1)]

    def pick(self, block: Block) -> pl.DataFrame:
        lines = block.numbered_lines()
        if self._usual is None:
            return gather(self._pick_odd(lines), self._positions)
        is_usual = self._usual.matches(lines["line"])
        grids = [self._pick_usual(self._usual, lines.filter(is_usual)), self._pick_odd(lines.filter(~is_usual))]
        return gather(pl.concat(grids, how="diagonal").sort("row"), self._positions)

    def _pick_usual(self, usual: UsualShape, lines: pl.DataFrame) -> pl.DataFrame:
        names = tuple(usual.dtypes)
        sources = {place: names[index] for place, index in enumerate(self._layout(names)) if index >= 0}
        grid = lines.select("row", malformed=False)
        values = usual.read(lines["line"], list(dict.fromkeys(sources.values()) or names))
        for place, name in sources.items():
            is_float = values[name].dtype.is_float()
            text = number_as_text(values[name]) if is_float else values[name].cast(pl.String)
            grid = grid.with_columns(text.alias(cell_column(place)), pl.lit(is_float).alias(number_column(place)))
        return grid

    def _pick_odd(self, lines: pl.DataFrame) -> pl.DataFrame:
        rows, malformed, records = [], [], []
        nothing = [None] * 2 * len(self._keys)
        for row, line in lines.iter_rows():
            if not (line := line.strip(PADDING)) or (pairs := _parse(line)) == ():
                continue
            record: list[object] = list(nothing)
            if pairs:
                names, values = zip(*pairs, ("", None), strict=True)
                record = [values[index] for index in self._layout(names)]
            is_malformed = not pairs or not {tuple, list}.isdisjoint(map(type, record))
            rows.append(row)
            malformed.append(is_malformed)
            records.append(nothing if is_malformed else record)
        columns = [pl.Series("row", rows, pl.Int64), pl.Series("malformed", malformed, pl.Boolean)]
        cells = list(zip(*records, strict=True)) or [()] * len(nothing)
        for first, other in self._positions.values():
            text, is_number = _as_text(cells[first])
            copy = text if cells[other] == cells[first] else _as_text(cells[other])[0]
            columns += [text.alias(cell_column(first)), is_number.alias(number_column(first))]
            columns.append(copy.alias(cell_column(other)))
        return pl.DataFrame(columns)


def _parse(line: str) -> Pairs | None:
    try:
        value = _DECODER.decode(line)
        if "\\ud" in line or "\\uD" in line:
            json.dumps(value, ensure_ascii=False).encode()  # half of a surrogate pair is no text
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, tuple) else None


def _is_nested(value: object) -> bool:
    return isinstance(value, tuple | list)


def _as_text(values: tuple[object, ...]) -> tuple[pl.Series, pl.Series]:
    """A column's values as text, and which of them were numbers with a point."""
    floats = pl.Series([value if type(value) is float else None for value in values], dtype=pl.Float64)
    words = [value if value is None or type(value) is str else str(value).lower() for value in values]
    return number_as_text(floats).fill_null(pl.Series(words, dtype=pl.String)), floats.is_not_null()
