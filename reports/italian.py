"""Numbers and dates in Italian form. A figure that is missing is a dash, never a zero."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from equita.schemas.rounding import exact, rounded

MISSING = "–"
_MAX_DIGITS = 4
_MIN_HEAD_COUNT = 5
_SEPARATORS = str.maketrans(",.", ".,")
# A small-letter word in -i or -e, less the prepositions, the numbers and the endings that mark a singular.
_PLURAL_NOUN = re.compile(
    r"(?!(?:(?:a|da|de|ne|su)(?:gli|lle)|oltre|fuori|tutt[ie]|cinque|sette|nove|dieci|venti)\b)"
    r"[a-zà-ù]{3,}(?:i|(?<!al|il|ib|es|nt|or|dr)(?<!ion)e)(?: |$)"
)
_FEMININE = re.compile(r"(?:\w+e|\w+trici|madri|mogli)\b")


def per_hundred(share: float) -> float:
    return 100 * share


def number(value: float | None, digits: int = 0, signed: bool = False, marks: Iterable[float] = ()) -> str:
    """`1.096` or `−0,5`. Digits are added while rounding would carry the value onto or across one of `marks`."""
    if value is None:
        return MISSING
    for mark in map(exact, marks):
        while digits < _MAX_DIGITS and rounded(value, digits).compare(mark) != exact(value).compare(mark):
            digits += 1
    shown = rounded(value, digits)
    sign = "−" if shown < 0 else "+" if signed and shown > 0 else ""
    return sign + f"{abs(shown):,f}".translate(_SEPARATORS)


def plain(value: float | None) -> str:
    """A setting or a scale's value, with just the digits that it has."""
    return MISSING if value is None else number(value, 6).rstrip("0").removesuffix(",")


def percent(share: float | None, digits: int = 1) -> str:
    """`37,0%`. Only none and all read as 0 and 100."""
    return MISSING if share is None else number(100 * share, digits, marks=(0, 100)) + "%"


def points(gap: float | None, signed: bool = False, tolerance: float | None = None, *others: float) -> str:
    """A gap in percentage points, which never seems to lie on the wrong side of a tolerance."""
    marks = [side * limit for limit in (tolerance, *others) if limit for side in (100, -100)]
    return MISSING if gap is None else number(100 * gap, 1, signed, marks)


def head_counts(rates: Sequence[float], tolerance: float) -> tuple[int, int, int]:
    """Two rates as so many people out of the fewest with whom they fall on the gap's own side of the tolerance."""
    (high, low), limit = rates, rounded(tolerance, 9)
    for per in (100, 1000, 10_000):
        heads = rounded(high * per), rounded(low * per)
        is_visible = max(heads) >= _MIN_HEAD_COUNT or not max(rates)
        if is_visible and ((heads[0] - heads[1]) / per > limit) == (rounded(high - low, 9) > limit):
            break
    return per, int(heads[0]), int(heads[1])


def counted(count: float, one: str, many: str) -> str:
    """A count with its noun, singular or plural."""
    return f"{number(count)}\N{NO-BREAK SPACE}{one if rounded(count) == 1 else many}"


def roughly(count: int) -> int:
    """Rounded up to two significant digits."""
    step = int(10 ** max(len(str(count)) - 2, 0))
    return -(-count // step) * step


def first_upper(text: str) -> str:
    """For a heading. The rest keeps the case that the user gave it."""
    return text[:1].upper() + text[1:]


def shortened(text: str, most: int) -> str:
    """Cut in the middle to `most` characters, since long names often differ only at one end."""
    if len(text) <= most:
        return text
    head, tail = text[: 2 * most // 3], text[2 * most // 3 + 1 - most :]
    return f"{head.rpartition(' ')[0] or head}…{tail.partition(' ')[2] or tail}"


def is_plural(name: str) -> bool:
    """Whether it starts with a plural noun, as "residenti al Sud" does and "meno di 25 anni" does not."""
    return bool(_PLURAL_NOUN.match(name))


def paragraphs(text: str) -> list[str]:
    return [part.strip() for part in re.split(r"\n\s*\n", text) if part.strip()]


@dataclass(frozen=True)
class Grammar:
    """The forms that need words, which come from words.toml: articles and dates."""

    words: Mapping[str, Any]

    def the(self, figure: str, preposition: str = "") -> str:
        """A figure or a day after its article, which goes by the sound of its first digits."""
        sound = 1 if figure.startswith("0") else 2 if re.match(r"8|11(?!\d)|1(?![\d.°])", figure) else 0
        return str(self.words["articles"][preposition][sound]) + figure

    def the_plural(self, name: str, preposition: str = "") -> str:
        """A name that `is_plural` after its article."""
        form = 2 if _FEMININE.match(name) else 1 if re.match("[aeiouxz]|s[^aeiou]|gn|ps", name) else 0
        return str(self.words["plural_articles"][preposition][form]) + name

    def calendar(self, when: date, pattern: str) -> str:
        """A date in a pattern such as `{month} {year}`."""
        month = self.words["calendar"]["months"][when.month - 1]
        return pattern.format(day=when.day, month=month, quarter=(when.month + 2) // 3, year=when.year)

    def day(self, when: date | None) -> str:
        if when is None:
            return MISSING
        return self.calendar(when, self.words["calendar"]["first_of_month" if when.day == 1 else "date"])
