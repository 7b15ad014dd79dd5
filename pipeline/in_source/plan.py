"""Choose what the source groups each column by, and the text that stands for a cell's rows in that column.

The reader validates that text as it would a file's. So all the rows of a cell must fare alike: codes are grouped as
they are spelled, and numbers and dates by each side of every edge that a rule or a figure has.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Literal

import polars as pl

from equita.pipeline.core.count.cells import MAIN_PART
from equita.pipeline.core.count.source_cells import other_parts
from equita.pipeline.in_source.days import Days, date_sql, define_days, since_epoch
from equita.pipeline.in_source.engine import DATE_TYPES, NUMBER_TYPES, float_sql, text_sql
from equita.pipeline.in_source.query import CellQuery
from equita.pipeline.in_source.tables import SourceTable
from equita.pipeline.in_source.values import SourceColumn, matches_sql, rounded_sql
from equita.pipeline.read.ages import MAX_AGE, YEAR, day_number_sql
from equita.pipeline.read.column_mapping import own_blanks, source_columns, thresholds
from equita.pipeline.read.header import column_key
from equita.pipeline.read.text_values import coded_numbers
from equita.schemas.attribute import Attribute
from equita.schemas.errors import InputRefused
from equita.schemas.row_checks import MAX_AMOUNT, MAX_COUNT, MAX_SCORE
from equita.schemas.rows import FileKind, attribute_fields
from equita.schemas.settings import Settings

OUT_OF_RANGE = "1e99"  # stands for every number that is
_ANY_OTHER = "(any other)"  # stands for every id, and for each value that log.keep and log.skip do not list
_BLANK, _GOOD, _TOO_LARGE, _INFINITE = range(4)
_DATES, _COUNTS, _SCORES = ("decided_on", "outcome_on"), ("n", "n_selected"), ("score", "shadow")
_LABELS = ("attribute_", "breakdown_", "segment", "model_version")


@dataclass(frozen=True)
class Spelling:
    """What a cell has in one column: its rows' own text or, where that is NULL, a stand-in."""

    name: str
    column: SourceColumn
    own: pl.Expr
    stand_in: pl.Expr = field(default_factory=lambda: pl.lit(None, pl.String))
    is_number: bool = False  # then an own text that no code lists has its digits masked


class CountPlan:
    """Defines the keys of `query`, and keeps what turns its cells into rows."""

    def __init__(self, query: CellQuery, tables: Collection[SourceTable], settings: Settings, as_of: date) -> None:
        self.query, self._settings, self._as_of = query, settings, as_of
        self.parts = [MAIN_PART, *other_parts(settings.spec)]
        self._parts_by_group = [MAIN_PART, *other_parts(settings.spec, by_group=True)]
        self._attributes = {f: settings.attributes[name] for f, name in attribute_fields(settings, "decisions").items()}
        self.spellings: dict[FileKind, dict[str, Spelling]] = {}  # by `column_key`
        self.numbers: dict[str, str] = {}  # SQL for each field's number, where it is a valid one
        self.sums: dict[str, pl.Expr] = {}  # the columns that a cell has and a row has not
        self.days: dict[tuple[FileKind, str], Days] = {}
        self.unreadable_births: dict[str, pl.Expr] = {}
        for table in tables:
            self._add_table(table, is_joined=len(tables) > 1)
        if "n_selected" in self.numbers:
            query.split_by(_flag(f"{self.numbers['n_selected']} > {self.numbers['n']}"), validates=True)

    @property
    def decided(self) -> Days | None:
        return self.days.get(("decisions", "decided_on"))

    def _add_table(self, table: SourceTable, is_joined: bool) -> None:
        names, log = source_columns(self._settings, table.kind), self._settings.log
        read = [field for field in names if field != "id" and not field.startswith("feature_")]
        filters = [*log.keep.items(), *log.skip.items()] if table.kind == "decisions" else []
        spellings = self.spellings[table.kind] = {}
        if is_joined:
            self.query.group_by(f"has_{table.kind}", SourceColumn(f"in_{table.kind}", "number"))
        time = column_key(log.time) if log.time and table.kind == "decisions" else None
        for key, column in sorted(table.columns.items(), key=lambda item: item[0] != time):  # others need the day
            fields = [field for field in read if column_key(names[field]) == key]
            listed = [code for name, codes in filters if column_key(name) == key for code in codes]
            codes, is_label = [*log.missing, *listed], all(self._use(field) == "label" for field in fields)
            if is_label and (listed or column in table.ids):
                spellings[key] = self._presence(column, key, codes)
            if fields and is_label:  # a part that is not split by it still has what tells whether a row is a case
                parts = {part for field in fields for part in self._parts_with(field)}
                label = self.query.group_by(f"{column.sql}_label", column, parts)
                rest = spellings.get(key) or Spelling(key, column, label)
                spellings[key] = replace(rest, own=pl.coalesce(label, rest.own))
            elif fields:
                spellings[key] = self._spelling(table, column, names[fields[0]], fields, codes)

    def _spelling(
        self, table: SourceTable, column: SourceColumn, name: str, fields: list[str], codes: list[str]
    ) -> Spelling:
        attributes = [self._attributes[field] for field in fields if field in self._attributes]
        own = [code for field in fields for code in own_blanks(self._settings, table.kind).get(field, ())]
        codes = [*codes, *own]
        uses = {self._use(field) for field in fields}
        if uses <= {"label", "answer", "bands"} and uses != {"bands"}:
            return Spelling(name, column, self.query.group_by(f"{column.sql}_text", column))
        if len(uses) > 1 or (len(fields) > 1 and not attributes):
            raise InputRefused(
                f"the settings read column {name!r} in two ways, and it is counted in one. Select it again under "
                "another name, and use that in one of them."
            )
        if uses == {"date"}:
            return self._date(table, column, name, fields[0], codes)
        if uses == {"age"}:
            return self._age(column, name, attributes, codes)
        return self._number(column, name, fields[0], attributes, codes, coded_numbers(own))

    def _use(self, field: str) -> str:
        if (attribute := self._attributes.get(field)) and attribute.bands:
            return attribute.derive or "bands"
        if field in (*_COUNTS, *_SCORES) or field.startswith("amount_"):
            return "number"
        return "date" if field in _DATES else "label" if field.startswith(_LABELS) else "answer"

    def _parts_with(self, field: str) -> list[str]:
        return self._parts_by_group if field in self._attributes else [field if field in self.parts else MAIN_PART]

    def _presence(self, column: SourceColumn, name: str, codes: Collection[str]) -> Spelling:
        """Of an id, or of a column that only filters, the source tells no value but those that the settings list."""
        filled = self._state(column, _flag(column.is_filled)) == _GOOD
        return Spelling(name, column, self._own_text(column, codes, {}), pl.when(filled).then(pl.lit(_ANY_OTHER)))

    def _date(self, table: SourceTable, column: SourceColumn, name: str, field: str, codes: list[str]) -> Spelling:
        """The first of a cell's days stands for them. So does its first outcome's, since both hold for every row."""
        query, settings, as_of = self.query, self._settings, since_epoch(self._as_of)
        days = self.days[table.kind, field] = define_days(query, table, column, name, settings)
        day, horizon = days.since_epoch, settings.outcome.horizon_days if settings.outcome else 0
        if field == "decided_on":
            edges = [as_of - horizon, as_of, max(as_of, since_epoch(settings.today()))]
            query.split_by(_interval(day, ">", [str(edge) for edge in sorted(set(edges))]), validates=True)
            query.split_by(days.month, self.parts)
            if finer := {"day": day, "week": f"({day} + 3) - ({day} + 3) % 7"}.get(settings.windows.every):
                query.split_by(finer, self.parts)
            self.sums["last_day"] = self._extreme_day(column, "max", day)
        else:
            query.split_by(_interval(day, ">", [str(as_of)]), validates=True)
            if self.decided:
                delay = f"{day} - {self.decided.since_epoch}"
                query.split_by(_interval(delay, ">", ["-1", *([str(horizon)] if horizon else [])]), validates=True)
        dated_codes = [code for code in codes if any(map(str.isdigit, code))]
        own = self._own_text(column, dated_codes, {f"{day} IS NULL": days.spelling})
        return Spelling(name, column, own, self._extreme_day(column, "min", day).cast(pl.String))

    def _extreme_day(self, column: SourceColumn, function: Literal["min", "max"], day: str) -> pl.Expr:
        name = f"{column.sql}_{function}"
        return self.query.select(name, self.query.total(f"{name}_day", function, day)).cast(pl.Int32).cast(pl.Date)

    def _number(
        self,
        column: SourceColumn,
        name: str,
        field: str,
        attributes: list[Attribute],
        codes: list[str],
        by_value: Mapping[float, str],
    ) -> Spelling:
        query, score, mark = self.query, self._settings.score, self._settings.log.decimal
        is_probability = field in _SCORES and bool(score and score.is_probability)
        number = query.define(f"{column.sql}_number", column.number(mark or ".,", not (mark or is_probability)))
        limit = (
            1 if is_probability else MAX_SCORE if field in _SCORES else MAX_COUNT if field in _COUNTS else MAX_AMOUNT
        )
        lowest, highest = (0 if is_probability or field in _COUNTS else -limit, limit)
        in_range = f"{number} BETWEEN {float_sql(lowest)} AND {float_sql(highest)}"
        in_range = f"abs({number}) < 1e300" if attributes else in_range
        in_range += f" AND {number} = {rounded_sql(number)}" if field in _COUNTS else ""
        valid = self.numbers[field] = query.define(f"{column.sql}_valid", f"CASE WHEN {in_range} THEN {number} END")
        state = self._state(
            column,
            f"""CASE WHEN {valid} IS NOT NULL THEN {_GOOD} WHEN abs({number}) < 1e300 THEN {_TOO_LARGE}
                WHEN {number} <> CAST('NaN' AS DOUBLE) THEN {_INFINITE} ELSE {_BLANK} END""",
        )
        others = {} if column.type in NUMBER_TYPES else {f"{number} IS NULL": column.masked}
        others |= {f"{number} = {float_sql(value)}": text_sql(code) for value, code in by_value.items()}
        own = self._own_text(column, codes, others)
        typical = self._in_band(column, valid, attributes) if attributes else self._typical(field, valid)
        # With an exponent, no code matches it.
        written = typical.cast(pl.String).str.replace("^([^e]+)$", "${1}e0")
        stand_in = pl.coalesce(
            pl.when(state == _GOOD).then(written),
            state.replace_strict({_TOO_LARGE: OUT_OF_RANGE, _INFINITE: "inf"}, default=None),
        )
        return Spelling(name, column, own, stand_in, is_number=True)

    def _typical(self, field: str, number: str) -> pl.Expr:
        """A number that is on the same side of every edge as all those of the cell."""
        query, score = self.query, self._settings.score
        if field in _COUNTS:
            query.split_by(_flag(f"{number} > 0"), validates=True)
            self.sums[field] = query.select(field, query.total(f"{field}_total", "sum", number)).cast(pl.Int64)
            return pl.col(field)
        if field not in _SCORES:  # an amount has no edge, and only its sums count
            return pl.lit(1.0)
        for threshold in sorted(set(thresholds(self._settings).values())) if field == "score" and score else ():
            passes = f"{number} {'>=' if score and score.higher_means == 'yes' else '<='} {float_sql(threshold)}"
            query.split_by(_flag(passes), validates=True)
        ends = (query.total(f"{field}_{end}", end, number) for end in ("min", "max"))
        return query.select(f"{field}_middle", f"({' + '.join(ends)}) / 2")

    def _in_band(self, column: SourceColumn, number: str, attributes: list[Attribute]) -> pl.Expr:
        """The lower edge of a cell's band, or a number below the first."""
        query, edges = self.query, sorted({edge for attribute in attributes for edge in attribute.bands})
        interval = SourceColumn(_interval(number, ">=", [float_sql(edge) for edge in edges]), "number")
        band = query.group_by(f"{column.sql}_band", interval, self._parts_by_group).cast(pl.Int64)
        return band.replace_strict(dict(enumerate([edges[0] - 1, *edges])), default=None, return_dtype=pl.Float64)

    def _age(self, column: SourceColumn, name: str, attributes: list[Attribute], codes: list[str]) -> Spelling:
        """The first of January of a year that gives the same band stands for the dates of birth."""
        query, zone = self.query, self._settings.system.timezone
        assert self.decided
        if column.type in DATE_TYPES:
            day = query.define(f"{column.sql}_date", date_sql(query, column, zone))
            born = f"CASE WHEN {day} BETWEEN DATE '1850-01-01' AND DATE '9999-12-31' THEN {day_number_sql(day)} END"
            unknown = "1 = 0"
        else:
            born, text = column.iso_day_number, column.trimmed
            unknown = f"{matches_sql(text, '[0-9]')} AND NOT {matches_sql(text, '^[0-9]{4}-[0-9]{2}-[0-9]{2}')}"
        birth = query.define(f"{column.sql}_birth", born)
        ages = sorted({0, *(math.ceil(edge) for own in attributes for edge in own.bands if 0 < edge <= MAX_AGE)})
        lived = f"CASE WHEN {birth} > 19000101 THEN {self.decided.number} - {birth} END"  # earlier ones mean blank
        steps = [str(age * YEAR) for age in (*ages, MAX_AGE + 1)]
        interval = SourceColumn(_interval(query.define(f"{column.sql}_lived", lived), ">=", steps), "number")
        band = query.group_by(f"{column.sql}_band", interval, self._parts_by_group).cast(pl.Int64)
        state = self._state(
            column,
            f"""CASE WHEN {birth} > 19000101 THEN {_GOOD} WHEN {unknown} THEN {_INFINITE}
                WHEN {column.is_filled} THEN {_TOO_LARGE} ELSE {_BLANK} END""",
        )
        own = self._own_text(column, codes, {})
        self.unreadable_births[name] = (state == _INFINITE) & own.is_null()
        year = self.sums["last_day"].dt.year() - band.replace_strict(dict(enumerate(ages, 1)), default=None)
        january = year.fill_null(2199).cast(pl.String) + "-01-01"  # after every decision, and so impossible
        return Spelling(name, column, own, pl.when(state == _GOOD).then(january).when(state > _GOOD).then(pl.lit("?")))

    def _state(self, column: SourceColumn, sql: str) -> pl.Expr:
        return self.query.group_by(f"{column.sql}_state", SourceColumn(sql, "number")).cast(pl.Int64)

    def _own_text(self, column: SourceColumn, codes: Collection[str], others: Mapping[str, str]) -> pl.Expr:
        """Group by the text of the values that are among `codes`, and by each of `others` where its condition holds."""
        listed = column.may_be_listed(codes)
        cases = ({listed: column.spelled} if listed else {}) | dict(others)
        if not cases:
            return pl.lit(None, pl.String)
        sql = f"CASE {' '.join(f'WHEN {condition} THEN {text}' for condition, text in cases.items())} END"
        return self.query.group_by(f"{column.sql}_text", SourceColumn(sql, "text"))


def _flag(condition: str) -> str:
    return f"CASE WHEN {condition} THEN 1 ELSE 0 END"


def _interval(value: str, passes: str, edges: list[str]) -> str:
    """SQL for how many of the rising edges the value passes; NULL if it is."""
    steps = (f"WHEN {value} {passes} {edge} THEN {passed}" for passed, edge in reversed(list(enumerate(edges, 1))))
    return f"CASE {' '.join(steps)} WHEN {value} IS NOT NULL THEN 0 END"
