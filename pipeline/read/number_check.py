"""The one check of every column of numbers: are they all measures, on one scale, and in the declared unit?"""

import math
from collections.abc import Callable, Collection, Iterator

import polars as pl

from equita.pipeline.read.number_columns import CODES, NumberColumn, unit_sign
from equita.pipeline.read.number_shapes import MIN_ROWS, Bins, change_of_scale, heaps, two_scales
from equita.schemas.data_warnings import DataWarning, WarningKind
from equita.schemas.text import as_toml

_MOSTLY = 0.9
_NOTABLE_SHIFT = 0.001  # of a mean: within a twentieth of the cases, that is a usual tolerance


def number_warnings(
    column: NumberColumn, profile: pl.DataFrame, by_segment: Callable[[], pl.DataFrame] | None = None
) -> Iterator[DataWarning]:
    """`by_segment` gives the profile with segments for periods. It is asked for only when two scales are seen."""
    if column.only_for is not None:
        profile = profile.filter(selected=column.only_for)
    elif column.is_amount and (filler := _filler(profile, column.rows_named)):
        value, selected, rows = filler
        yield _filler_warning(column, value, selected, rows)
        profile = profile.filter(pl.col("selected") != selected)
    if profile.is_empty():
        return
    bins = Bins.of(profile)
    apart = {} if column.is_probability else heaps(bins, column)
    if doubted := {value: rows for value, rows in apart.items() if not _has_own_band(value, column.edges)}:
        yield _heap_warning(column, doubted, bins)
    profile = profile.filter((pl.col("low") != pl.col("high")) | ~pl.col("low").is_in(list(apart)))
    if not profile.is_empty() and (warning := _scale_warning(column, profile, by_segment)):
        yield warning


def unit_warnings(column: NumberColumn, signs: Collection[str]) -> Iterator[DataWarning]:
    """Warn if a file's cells are written with two units, or with another than the declared one."""
    is_points = set(signs) == {"%"} and not unit_sign(column.unit or "")  # as "punti" may be
    if is_points or len({*signs, *filter(None, [column.unit])}) < 2:
        return
    written = " and ".join(sorted(signs))
    declared = f", and {column.table}.unit is {column.unit}" if column.unit else ""
    message = (
        f"column {column.name!r} has values in {written}{declared}. Nothing is converted: export them all in one "
        "unit, or leave the other rows out with log.skip."
    )
    if len(signs) == 1:
        message += f" If every file is in {written}, set {column.table}.unit = {as_toml(written)}."
    yield _warning(column, written, message, None, "unit" if column.is_amount else "missing")


def _warning(
    column: NumberColumn, seen: str, message: str, rows: int | None, key: str, withholds: bool | None = None
) -> DataWarning:
    setting, name = f"{column.table}.{key}", warning_name(column, seen)
    withholds = False if column.is_challenger else withholds
    return DataWarning(WarningKind.DOUBTFUL_NUMBERS, message, rows, setting, column.attribute, name, withholds)


def warning_name(column: NumberColumn, seen: str) -> str:
    return f"{seen} in {column.name}"


def _filler(profile: pl.DataFrame, min_rows: int) -> tuple[float, bool, int] | None:
    """The one value that the cases with a yes, or those with a no, nearly all have, and the others seldom."""
    sides = {selected: Bins.of(profile.filter(selected=selected)) for selected in (False, True)}
    for selected, own in sides.items():
        if own.total >= min_rows and (other := sides[not selected]).total:
            value, rows = own.low[at := own.rows.argmax()], own.rows[at]
            is_usual = value == own.high[at] and rows >= max(_MOSTLY * own.total, min_rows)
            if is_usual and other.rows_between(value, value) < other.total / 2:
                return float(value), selected, int(rows)
    return None


def _filler_warning(column: NumberColumn, value: float, selected: bool, rows: int) -> DataWarning:
    filled, other = ("yes", "no") if selected else ("no", "yes")
    message = (
        f"{_written(value)} in column {column.name!r} ({rows:,} rows) is the amount of nearly every case with a "
        f'{filled}, and counts in the means. If the amount exists only after a {other}, set {column.table}.only_for = "'
        f'{other}".'
    )
    return _warning(column, _written(value), message, rows, "only_for", withholds=True)


def _has_own_band(value: float, edges: tuple[float, ...]) -> bool:
    return value in edges if value > 0 else any(value < edge <= max(value + 1, 0) for edge in edges)


def _heap_warning(column: NumberColumn, apart: dict[float, int], bins: Bins) -> DataWarning:
    written, rows = [_written(value) for value in apart], sum(apart.values())
    message = (
        f"{', '.join(written)} in column {column.name!r} ({rows:,} rows) stands apart from its other values, as a "
        f"code for blank would, but counts as a number. Set {column.table}.missing = "
        f"{as_toml([*column.missing, *written])}."
    )
    rest = bins.without(list(apart))
    usual = rest.quantile(0.5) if rest.total else 0
    shift = sum(abs(value - usual) * rows for value, rows in apart.items()) / bins.total
    moves_means = not column.edges and shift >= _NOTABLE_SHIFT * abs(usual)  # a few rows of a large code are enough
    return _warning(column, ", ".join(written), message, rows, "missing", moves_means or None)


def _scale_warning(
    column: NumberColumn, profile: pl.DataFrame, by_segment: Callable[[], pl.DataFrame] | None
) -> DataWarning | None:
    name, bins = column.name, Bins.of(profile)
    remedy = "Export them all on one scale, or leave the others out with log.skip."
    if change := change_of_scale(profile, column.is_cut):
        message = (
            f"the values of column {name!r} go from about {_about(change.before)} to about {_about(change.after)} at "
            f"{change.period}, as if their scale had changed{', under a fixed threshold' * column.is_cut}. {remedy}"
        )
        return _warning(column, f"a new scale at {change.period}", message, None, "missing")
    scales = None if column.is_probability else two_scales(bins)
    if scales and not (by_segment and _are_segments(scales.upper / scales.lower, by_segment())):
        message = (
            f"column {name!r} seems to hold two scales, as euros and cents would: values of about "
            f"{_about(scales.lower)} and of about {_about(scales.upper)}, with few between. {remedy}"
        )
        return _warning(column, "two scales", message, scales.rows, "missing", None if column.edges else True)
    if column.unit == "%" and 0 < (largest := max(-bins.low[0], bins.high[-1])) <= 1 and largest < 4 * column.tolerance:
        message = (
            f"column {name!r} is in %, and none of its values is above 1. If 0.045 stands for 4.5%, as in a "
            "spreadsheet's cells formatted as percentages, its gaps come out 100 times too small. Export it as 4.5 or "
            "as the text 4,5%."
        )
        return _warning(column, "fractions", message, None, "unit")
    if misses_bands(bins, column.edges):
        message = (
            f"the values of column {name!r} lie far from the edges of {column.table}.bands, and so share one band. If "
            'they are dates of birth, add derive = "age". If they are years or days, export the age instead, or write '
            "the edges as the column writes its values, as in bands = [1970, 1990]."
        )
        return _warning(column, "one band", message, bins.total, "bands")
    return None


def misses_bands(bins: Bins, edges: tuple[float, ...]) -> bool:
    """Whether nearly all values are in another unit than the edges: far above the last, or far below the first."""
    bins = bins.without(CODES)
    if not (edges and bins.total) or edges[0] <= 1:  # an edge at 0 or 1 parts those who have none
        return False
    ratio = 3 if bins.total >= MIN_ROWS else 25  # a few incomes may all be high
    far = (bins.rows_between(ratio * edges[-1], math.inf), bins.rows_between(-math.inf, edges[0] / ratio**3))
    return max(far) > _MOSTLY * bins.total and not bins.rows_between(edges[0], edges[-1])


def _are_segments(ratio: float, profile: pl.DataFrame) -> bool:
    """Whether two scales are those of different products: no segment has both, and they are no cents or thousands."""
    is_power_of_ten = any(0.8 < ratio / power < 1.25 for power in (100, 1000))
    return not is_power_of_ten and not any(two_scales(Bins.of(part)) for part in profile.partition_by("period"))


def _written(value: float) -> str:
    return f"{value:.15g}"


def _about(value: float) -> str:
    """To two digits, since the value itself is someone's."""
    return f"{float(f'{value:.2g}'):,.15g}"
