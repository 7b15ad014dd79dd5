"""Clean text cells (padding, Unicode form, words for blank), match them to listed codes, and parse yes and no."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence

import polars as pl

from equita.pipeline.read.cells import PADDING
from equita.schemas.text import fold
from equita.schemas.vocabulary import INTERSECTION_JOINER

MISSING_WORDS = ("NA", "N/A", "n/a", "N.D.", "n.d.", "ND", "NULL", "null", "None", "NaN", "nan", "#N/A", "#N/D", "\\N")
# What a spreadsheet shows for a formula that failed, or for a cell that is too narrow.
ERROR_MARK = r"^(?:#[A-Z][A-Z0-9/_.]*[!?]|#N/[AD]|#{3,}|Err:[0-9]{3})$"
_NEEDLESS_DECIMALS = re.compile(r"(?<=\d)[.,]0{1,2}$")


def by_distinct(text: pl.Series, read: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Return `read(text)`, computed once per distinct value, since dates and answers repeat throughout a log."""
    spellings = text.unique().drop_nulls()
    return read(spellings).gather(text.cast(pl.Enum(spellings)).to_physical())


def cleaned(text: pl.Series, missing: Collection[str]) -> pl.Series:
    """Return the text stripped and in NFC; NULL where it is blank or one of the `missing` words."""
    if text.str.contains("[^!-~]").any():
        text = text.str.strip_chars(PADDING)
        if text.str.contains(r"[^\x00-\x7f]").any():
            text = text.str.normalize("NFC").str.strip_chars()
    is_blank = text == ""
    if missing:
        is_blank |= text.str.to_lowercase().is_in([word.lower() for word in missing])
    return text.set(is_blank, None)


def is_listed(text: pl.Series, codes: Collection[str], missing: Collection[str] = ()) -> pl.Series:
    """Flag the cleaned cells that are among the codes. The code "" stands for a blank, and so for `missing` too."""
    listed = pl.Series([*codes, *(missing if "" in codes else ())], dtype=pl.String)
    return _code_key(text.fill_null("")).is_in(_code_key(listed).implode())


def coded_numbers(codes: Collection[str]) -> dict[float, str]:
    """The numbers among the codes. They match by value, so that 9999 is also € 9.999,00."""
    return {float(code.replace(",", ".")): code for code in codes if re.fullmatch(r"-?\d+([.,]\d\d?)?", code)}


def merged(text: pl.Series, groups: Mapping[str, str]) -> pl.Series:
    """Replace each spelling that `groups` lists with the name of its group."""
    keys = _code_key(pl.Series(list(groups), dtype=pl.String))
    by_key = dict(zip(keys, groups.values(), strict=True))
    return _code_key(text).replace_strict(by_key, default=None, return_dtype=pl.String).fill_null(text)


def _code_key(text: pl.Series) -> pl.Series:
    """The form in which a cell is compared with a code: as `fold` gives it, and with a 1 exported as 1.0 still 1."""
    lower = text.str.to_lowercase().str.replace_many({"’": "'", "ß": "ss", "ς": "σ"})
    return lower.str.replace(r"^(-?[0-9]+)[.,]0{1,2}$", "$1")


def joined_id(parts: Sequence[pl.Series]) -> pl.Series:
    """Join the parts of an id with +; NULL if any is blank. If one holds a + or a quote, all are quoted."""
    frame = pl.DataFrame({str(position): part for position, part in enumerate(parts)})
    quoted = '"' + pl.all().str.replace_all('"', '""', literal=True) + '"'
    is_ambiguous = pl.any_horizontal(pl.all().str.contains_any([INTERSECTION_JOINER, '"']))
    if frame.select(is_ambiguous.any()).item():
        frame = frame.select(pl.when(is_ambiguous).then(quoted).otherwise(pl.all()).name.keep())
    return frame.select(pl.concat_str(pl.all(), separator=INTERSECTION_JOINER)).to_series()


def answers(text: pl.Series, meanings: Mapping[str, bool]) -> pl.Series:
    """Parse yes and no as booleans; NULL for any other word. A 1 that was exported as 1.0 is still 1."""

    def answer(word: str | None) -> bool | None:
        key = fold(word or "")
        return meanings.get(key, meanings.get(_NEEDLESS_DECIMALS.sub("", key)))

    return pl.Series(map(answer, text), dtype=pl.Boolean)
