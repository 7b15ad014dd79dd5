"""SQL that reads one column of the source as text, as a number or as a day, and fails on no value."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from functools import reduce
from zoneinfo import ZoneInfo

from equita.pipeline.in_source.engine import NUMBER_TYPES, ColumnType, float_sql, text_sql, texts_sql
from equita.pipeline.read.cells import PADDING
from equita.pipeline.read.dates import UNIX_TIME
from equita.pipeline.read.numbers import AMBIGUOUS
from equita.schemas.text import fold

_ROUNDER = float_sql(1.5 * 2**52)  # adding it leaves a float no decimals
_ISO_BIRTH = (
    "^([0-9]{4}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
    "|[0-9]{2}([02468][048]|[13579][26])-02-29)($|[ T])"
)
_LOCAL_DAYTIME = "^[0-9/.-]{10}[ T]([01][0-9]|2[0-2]):[0-5][0-9](:[0-5][0-9]([.][0-9]+)?)?$"
_AFTER_HOUR = "[0-5][0-9]([:.][0-5][0-9]([.,][0-9]+)?)?($|[^0-9:.,])"
_WITH_COLON, _WITH_POINT = "^[^:]*[ Tt][0-9]{1,2}:" + _AFTER_HOUR, "^.{10} [0-9]{2}[.]" + _AFTER_HOUR


def rounded_sql(number: str) -> str:
    """Round a float half to even, as DuckDB's cast does. Engines differ in their ROUND, and Spark's is slow."""
    return f"(({number} + {_ROUNDER}) - {_ROUNDER})"


def matches_sql(text: str, pattern: str) -> str:
    return f"regexp_matches({text}, {text_sql(pattern)})"


@dataclass(frozen=True)
class SourceColumn:
    """A column of the user's query, under the name that equita's SQL gives it."""

    sql: str
    type: ColumnType

    @property
    def spelled(self) -> str:
        """Its value as text. In SQLite, where 1 and 1.0 may share a column, both are 1."""
        text = f"CAST({self.sql} AS TEXT)"
        if self.type != "any":
            return text
        whole = f"CAST({self.sql} AS BIGINT)"
        return (
            f"CASE WHEN typeof({self.sql}) = 'real' AND {self.sql} = {whole} THEN CAST({whole} AS TEXT) ELSE {text} END"
        )

    @property
    def trimmed(self) -> str:
        return f"trim({self.spelled}, {text_sql(PADDING.replace(chr(0), ''))})"

    @property
    def is_filled(self) -> str:
        return f"{self.sql} IS NOT NULL" if self.type in NUMBER_TYPES else f"{self.trimmed} <> ''"

    @property
    def masked(self) -> str:
        """Its text with each digit a 9, which shows the form of a number and not its value."""
        return reduce(lambda text, digit: f"replace({text}, '{digit}', '9')", range(9), self.trimmed)

    def number(self, marks: str = ".", may_be_grouped: bool = False) -> str:
        """Its value as a float. Text counts only as plain digits with one of the decimal `marks`."""
        if self.type in NUMBER_TYPES:  # through text, 0.7 in 32 bits is 0.7 and not 0.69999999
            return f"CAST({self.spelled if self.type == 'single' else self.sql} AS DOUBLE)"
        digits = f"([0-9]{{1,40}}([{marks}][0-9]{{0,40}})?|[{marks}][0-9]{{1,40}})"
        is_plain = matches_sql(self.trimmed, f"^[+-]?{digits}([eE][+-]?[0-9]{{1,2}})?$")
        is_plain += f" AND NOT {matches_sql(self.trimmed, AMBIGUOUS)}" if may_be_grouped else ""
        stored = f"WHEN typeof({self.sql}) IN ('integer', 'real') THEN CAST({self.sql} AS DOUBLE)"
        written = (
            f"WHEN {self.sql} IS NULL THEN NULL WHEN {is_plain} THEN CAST(replace({self.trimmed}, ',', '.') AS DOUBLE)"
        )
        return f"CASE {stored if self.type == 'any' else ''} {written} END"

    def may_be_listed(self, codes: Collection[str]) -> str | None:
        """A condition that holds wherever the reader would match one of `codes`; None if it never would."""
        if self.type in NUMBER_TYPES:
            values = sorted({value for code in codes if math.isfinite(value := _as_number(code))})
            return f"{self.number()} IN ({', '.join(map(float_sql, values))})" if values else None
        words = {re.sub(r"^(-?[0-9]+)[.,]0{1,2}$", r"\1", fold(code)) for code in codes if code}
        words |= {code.strip().lower() for code in codes if not code.isascii()}  # `fold` makes ß into ss
        words |= {word + end for word in words if word.lstrip("-").isdigit() for end in (".0", ",0", ".00", ",00")}
        if not words:
            return None
        listed = f"lower({self.trimmed}) IN {texts_sql(words)}"
        if loose := "|".join(sorted(_loose_pattern(word) for word in words if not word.isascii() or "'" in word)):
            return f"({listed} OR {matches_sql(f'lower({self.trimmed})', f'^({loose})$')})"
        return listed

    def day_spelling(self, zone: str) -> str:
        """A date that is written as text or as a number, with no more of its time of day than can change its day."""
        text = f"CAST(CAST(floor({self.sql}) AS BIGINT) AS TEXT)" if self.type in NUMBER_TYPES else self.trimmed
        offsets = (ZoneInfo(zone).utcoffset(datetime(2020, month, 1)) for month in (1, 7))
        by_quarter = any(offset and offset.seconds % 3600 for offset in offsets)
        seconds, colon = f"CAST(substr({text}, 1, 10) AS BIGINT)", f"strpos({text}, ':')"
        return f"""CASE WHEN {text} LIKE '____-__-__' THEN {text}
            WHEN {matches_sql(text, _LOCAL_DAYTIME)} THEN substr({text}, 1, 10)
            WHEN {matches_sql(text, _WITH_COLON)} THEN {_to_the_hour(text, colon, by_quarter)}
            WHEN {matches_sql(text, _WITH_POINT)} THEN {_to_the_hour(text, "14", by_quarter)}
            WHEN {matches_sql(text, UNIX_TIME)} THEN CAST({seconds} - {seconds} % {900 if by_quarter else 3600} AS TEXT)
            WHEN {matches_sql(text, "^4[0-9]{4}[.,][0-9]+$")} THEN substr({text}, 1, 5) ELSE {text} END"""

    @property
    def iso_day_number(self) -> str:
        """A date that is written as 1980-04-03, as the number 19800403."""
        digits = f"replace(substr({self.trimmed}, 1, 10), '-', '')"
        return f"CASE WHEN {matches_sql(self.trimmed, _ISO_BIRTH)} THEN CAST({digits} AS BIGINT) END"


def _to_the_hour(text: str, hour_ends: str, by_quarter: bool) -> str:
    """The timestamp without its minutes or, where a zone is not a whole number of hours, to the quarter."""
    minutes, zone = f"substr({text}, {hour_ends} + 1, 2)", f"ltrim(substr({text}, {hour_ends} + 1), ':.,0123456789')"
    whole_hours = "" if by_quarter else f"WHEN NOT ({zone} LIKE '%30' OR {zone} LIKE '%45') THEN '00'"
    quarters = " ".join(f"WHEN {minutes} >= '{start}' THEN '{start}'" for start in (45, 30, 15))
    return f"substr({text}, 1, {hour_ends}) || CASE {whole_hours} {quarters} ELSE '00' END || {zone}"


def _loose_pattern(word: str) -> str:
    """A pattern for the word with any accents and signs: engines differ in their case, and files in their form."""
    signs = re.sub(r"[^a-z0-9 \x80-\U0010ffff]", ".", word).replace("ss", "(ss|[^ -~])")
    return re.sub(r"[^ -~]+", "([a-z]?[^ -~])+", signs)


def _as_number(code: str) -> float:
    try:
        return float(code.replace(",", "."))
    except ValueError:
        return math.nan
