"""Parse a text column of dates or timestamps into calendar days in `system.timezone`."""

import re
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl

from equita.pipeline.read.cells import RawColumn, shortened
from equita.pipeline.read.text_values import by_distinct
from equita.schemas.errors import InputRefused

_MONTH_NAMES = (
    "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
    "january february march april may june july august september october november december",
)
_MONTHS = {
    spelling: number
    for names in _MONTH_NAMES
    for number, name in enumerate(names.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_YEAR = r"(?P<year>\d{4}|\d\d)"
_DAY_FIRST = re.compile(rf"(?P<day>\d\d?)([/.-])(?P<month>\d\d?)\2{_YEAR}")
_DAYS = [
    re.compile(r"(?P<year>\d{4})([/.-])(?P<month>\d\d?)\2(?P<day>\d\d?)"),
    _DAY_FIRST,
    re.compile(r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)"),
    re.compile(rf"(?P<day>\d\d?)[°º]?[ /.-]?(?P<month>[a-z]+)\.?[ /.-]?{_YEAR}"),
    re.compile(r"(?P<month>[a-z]+)\.? (?P<day>\d\d?),? (?P<year>\d{4})"),
    re.compile(r"(?P<year>\d{4})-(?P<month>\d\d)"),
    re.compile(r"(?P<month>\d\d?)/(?P<year>\d{4})"),
]
# Excel's day numbers from 2013 to 2036. Others could be day, month and year with the first zero lost.
_SERIAL = re.compile(r"(4(?:1[3-9]|[2-9]\d)\d\d)(?:[.,]\d+)?")
_SERIAL_ZERO = date(1899, 12, 30)
UNIX_TIME = r"^1[0-9]{9}(?:[0-9]{3}|\.[0-9]+)?$"

_TIME_OF_DAY_START = r"(?:[Tt:]|,? +(?:ore +)?)[0-9]{1,2}[:.][0-9]{2}|-[0-9]{2}\.[0-9]{2}\.[0-9]{2}"
_TIME_OF_DAY = (
    r"(?i)^[t:, -]+(?:ore +)?(?P<hour>[01]?[0-9]|2[0-4])[:.](?P<minute>[0-5][0-9])"
    r"(?:[:.](?:[0-5][0-9]|60)(?:[.,][0-9]+)?)? ?(?P<half>[ap]m)? ?(?P<zone>z|utc|gmt|cet|cest)?"
    r"(?:(?P<sign>[+-])(?P<hours>[01][0-9]):?(?P<minutes>[0-5][0-9])?)?$"
)
_COMMON_TIMESTAMP = r"^[0-9/.-]{10}[T ][0-9]{2}:[0-9]{2}:[0-5][0-9](?:\.[0-9]+)?(?:[Z+-].*)?$"
_MIDNIGHT = r"[T ]0?0[:.]00(?:[:.]00(?:[.,]0+)?)?$"
_HAS_TIME = rf"{_TIME_OF_DAY_START}|{UNIX_TIME}|^[0-9]{{5}}[.,][0-9]*[1-9]"
_ZONE_MINUTES = {"z": 0, "utc": 0, "gmt": 0, "cet": 60, "cest": 120}
_TIME_CODES = re.compile(r"%[HIM]")
_MONTH_CODE = re.compile(r"%[bB]")

FIRST_BIRTH_YEAR = 1850
_NO_CENTURY = 400  # the years 400 to 499 are leap years exactly when 2000 to 2099 are
_BLANK_BIRTHS = (date(1899, 12, 30), date(1899, 12, 31), date(1900, 1, 1))  # day 0 or 1 of a spreadsheet or a database


class MonthFirstDate(InputRefused):
    """Refuses a column with a date that can only be month-first, since its other dates may be so too."""

    def __init__(self, name: str, row: int, parts: re.Match[str]) -> None:
        day_first, self.time_format = _both_formats(parts)
        super().__init__(
            f"row {row}: {shortened(parts[0])} in column {name!r} is no day-first date. If the month comes first, set "
            f'log.time_format = "{self.time_format}". If that row is wrong, set it to "{day_first}".'
        )


@dataclass
class DateParser:
    """Parses one column, batch by batch, and remembers whether any date has proved that the day comes first."""

    name: str
    timezone: str
    time_format: str | None
    setting: str = "log.time_format"

    def __post_init__(self) -> None:
        self._is_day_first = False
        self._ambiguous: re.Match[str] | None = None

    @property
    def met_ambiguous(self) -> bool:
        return self._ambiguous is not None

    @property
    def order_warning(self) -> str | None:
        """The warning to give if every date so far could be month-first as well."""
        if self._is_day_first or not self._ambiguous:
            return None
        day_first, month_first = _both_formats(self._ambiguous)
        return (
            f"the dates in column {self.name!r} are read day first, but none has a day above 12 to prove it. "
            f'If the month comes first, set {self.setting} = "{month_first}"; "{day_first}" ends this warning.'
        )

    def parse(self, column: RawColumn) -> pl.Series:
        """Return the days; NULL where the text is blank or no date."""
        if not _TIME_CODES.search(self.time_format or ""):
            return self._parse_timestamps(column.text, column)
        days = by_distinct(column.text, lambda texts: pl.Series(map(self._parse_with_format, texts), dtype=pl.Date))
        return days.fill_null(self._parse_timestamps(column.text.set(days.is_not_null(), None), column))

    def _parse_timestamps(self, text: pl.Series, column: RawColumn) -> pl.Series:
        day_text, time_text = _split(text)
        days = by_distinct(day_text, lambda texts: pl.Series([self._day(day, column) for day in texts], dtype=pl.Date))
        if time_text is not None:
            days = self._shift_to_local_day(days, time_text)
        if days.null_count() > text.null_count() and not self.time_format:
            seconds = text.set(~text.str.contains(UNIX_TIME), None).str.head(10).cast(pl.Int64)
            days = days.fill_null(self._local_day((seconds * 1_000).cast(pl.Datetime("ms"))))
        return days

    def _day(self, text: str, column: RawColumn) -> date | None:
        if self.time_format:
            # What a workbook or Parquet holds as a date arrives as ISO, whatever the format says.
            stated = _strptime(text, _day_format(self.time_format))
            return stated.date() if stated else _calendar_day(_DAYS[0].fullmatch(text))
        if serial := _SERIAL.fullmatch(text):
            return _SERIAL_ZERO + timedelta(int(serial[1]))
        return _calendar_day(self._parts(text, column))

    def with_iso_days(self, column: RawColumn) -> pl.Series:
        """Return the text with each date that has no time of day, or midnight, written as 2025-04-03."""
        is_timed = column.text.str.replace(_MIDNIGHT, "").str.contains(_HAS_TIME).fill_null(False)
        return self.parse(column).cast(pl.String).set(is_timed, None).fill_null(column.text)

    def _parts(self, text: str, column: RawColumn) -> re.Match[str] | None:
        parts = next((match for pattern in _DAYS if (match := pattern.fullmatch(text.lower()))), None)
        if parts and parts.re is _DAY_FIRST:
            self._check_day_order(parts, column)
        return parts

    def _month_first(self, row: int, parts: re.Match[str]) -> InputRefused:
        return MonthFirstDate(self.name, row, parts)

    def _check_day_order(self, parts: re.Match[str], column: RawColumn) -> None:
        day, month = int(parts["day"]), int(parts["month"])
        if 1 <= day <= 12 < month <= 31:
            raise self._month_first(column.rows.filter(column.text.str.starts_with(parts[0]))[0], parts)
        if 1 <= month <= 12 < day <= 31:
            self._is_day_first = True
        elif day != month and 1 <= day <= 12 and 1 <= month <= 12:
            self._ambiguous = min(self._ambiguous or parts, parts, key=lambda match: match[0])

    def _parse_with_format(self, text: str) -> date | None:
        moment = _strptime(text, self.time_format or "")
        if moment and moment.tzinfo and 1 < moment.year < 9999:
            moment = moment.astimezone(ZoneInfo(self.timezone))
        return moment and moment.date()

    def _shift_to_local_day(self, days: pl.Series, time_text: pl.Series) -> pl.Series:
        minutes, offset = by_distinct(time_text, _parse_times).struct.unnest()
        days = days.set(time_text.is_not_null() & minutes.is_null(), None)
        moments = ((days.cast(pl.Int64) * 1_440 + minutes - offset.fill_null(0)) * 60_000).cast(pl.Datetime("ms"))
        # A local time moves to the next day at 24:00, or when a clock change skips the day's last hour.
        late = moments.set((minutes < 23 * 60).fill_null(True), None)
        is_skipped = late.dt.replace_time_zone(self.timezone, ambiguous="earliest", non_existent="null").is_null()
        local = (late + timedelta(hours=1)).zip_with(is_skipped, late).dt.date()
        days = self._local_day(moments.set(offset.is_null(), None)).fill_null(local).fill_null(days)
        return days.clip(date.min, date.max)  # 9999-12-31T23:59Z may fall in a year that Python cannot hold

    def _local_day(self, utc: pl.Series) -> pl.Series:
        return utc.dt.replace_time_zone("UTC").dt.convert_time_zone(self.timezone).dt.date()


@dataclass
class BirthDateParser(DateParser):
    """Parses dates of birth, and quotes none. A year of two digits comes out below `FIRST_BIRTH_YEAR`."""

    log_format: str | None = None  # tried first, where there is no `time_format`

    def parse(self, column: RawColumn) -> pl.Series:
        return self._parse_timestamps(column.text.set(column.text.str.contains(UNIX_TIME), None), column)

    def _day(self, text: str, column: RawColumn) -> date | None:
        stated = _day_format(self.time_format or self.log_format or "")
        if stated and (moment := _strptime(text, stated)):
            return _birth_day(moment.date(), has_century="%y" not in stated)
        if not self.time_format and stated.startswith(("%d", "%m")):
            swapped = re.sub("%[dm]", lambda code: "%m" if code[0] == "%d" else "%d", stated)
            if _strptime(text, swapped):
                raise self._other_order(column.rows.filter(column.text.str.starts_with(text))[0], swapped, stated)
        parts = _DAYS[0].fullmatch(text) if self.time_format else self._parts(text, column)
        return _birth_day(_calendar_day(parts), has_century=len(parts["year"]) == 4) if parts else None

    def _month_first(self, row: int, parts: re.Match[str]) -> InputRefused:
        day_first, month_first = _both_formats(parts)
        return self._other_order(row, month_first, day_first)

    def _other_order(self, row: int, shown: str, assumed: str) -> InputRefused:
        return InputRefused(
            f"row {row}: the date in column {self.name!r} has its day and month the other way round. If all have, set "
            f'{self.setting} = "{shown}". If that row is wrong, set it to "{assumed}".'
        )


def _birth_day(day: date | None, has_century: bool) -> date | None:
    if day and not has_century:
        return day.replace(year=_NO_CENTURY + day.year % 100)
    return day if day and day.year >= FIRST_BIRTH_YEAR and day not in _BLANK_BIRTHS else None


def _day_format(time_format: str) -> str:
    return re.split(r"[ T,]*%[HI]", time_format)[0]


def _both_formats(parts: re.Match[str]) -> tuple[str, str]:
    """Return the `log.time_format` for such a date with the day first, and with the month first."""
    mark, year = parts[2], "%Y" if len(parts["year"]) == 4 else "%y"
    return mark.join(("%d", "%m", year)), mark.join(("%m", "%d", year))


def _split(text: pl.Series) -> tuple[pl.Series, pl.Series | None]:
    """Split timestamps into date and time (None if no value has one). Each part has few distinct values to parse."""
    if not (text.str.len_bytes() > 10).any():
        return text, None
    if text.str.contains(_COMMON_TIMESTAMP).all():
        return text.str.head(10), text.str.slice(10, 6) + text.str.slice(19).str.strip_chars_start(".0123456789")
    start = text.str.find(_TIME_OF_DAY_START)
    clock = text.str.slice(start).set(start.is_null(), None)
    return text.str.head(start).fill_null(text), clock


def _parse_times(text: pl.Series) -> pl.Series:
    """Parse times of day into minutes since midnight, and the offset from UTC in minutes where one is written."""
    hour, minute, hours, minutes = (pl.col(name).cast(pl.Int64) for name in ("hour", "minute", "hours", "minutes"))
    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm").cast(pl.Int64))
    written = (hours * 60 + minutes.fill_null(0)) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    named = pl.col("zone").str.to_lowercase().replace_strict(_ZONE_MINUTES, default=None, return_dtype=pl.Int64)
    parts = text.str.extract_groups(_TIME_OF_DAY).struct.unnest()
    return parts.select(pl.struct(minutes=hour * 60 + minute, offset=written.fill_null(named))).to_series()


def _calendar_day(match: re.Match[str] | None) -> date | None:
    if match is None:
        return None
    parts = match.groupdict()
    year, month = int(parts["year"]), parts["month"]
    if len(parts["year"]) == 2:
        year += 2000 if year < 69 else 1900
    try:
        return date(year, _MONTHS.get(month) or int(month), int(parts.get("day", 1)))
    except ValueError:
        return None


def _month_mark(word: str) -> str:
    return f"<{_MONTHS[word.lower()]}>" if word.lower() in _MONTHS else word


def _strptime(text: str, time_format: str) -> datetime | None:
    """Months may be named in Italian or English, in full or not, whatever the machine's locale."""
    if _MONTH_CODE.search(time_format):
        text = re.sub(r"[^\W\d_]+", lambda word: _month_mark(word[0]), text)
        time_format = _MONTH_CODE.sub("<%m>", time_format)
    try:
        return datetime.strptime(text, time_format)
    except (ValueError, re.error):
        return None
