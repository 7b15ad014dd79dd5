"""Guess the columns that identify a case and a person, from their names and from how their values recur."""

import re

import polars as pl

from equita.pipeline.draft.column_profiles import ColumnProfile

ID_WORDS = r"id|uuid|pratica|matricola|protocollo|identificativo|candidatura"
_NUMBER_WORDS = r"n|nr|num|numero|number|progressivo|cod|codice|code"
_PERSON_WORDS = (
    r"cliente?|customer|ndg|persona?|soggetto|richiedente|intestatario|applicant|borrower|candidat[oe]|utente|user|"
    r"cf|fiscale"
)
_PERIOD_WORDS = r"anno|year|esercizio"
_MIN_ROWS = 20  # in fewer, any column of numbers may happen to be unique
_MIN_PEOPLE = 7
_MAX_ROWS_EACH = 6  # with more, it is rather the id of a branch or a product
_NEARLY_ALL = 0.98


def guess_person(columns: list[ColumnProfile]) -> ColumnProfile | None:
    """Return a column that names a customer and nothing about them, if some come back."""

    def names_people(column: ColumnProfile) -> bool:
        allowed = f"{_PERSON_WORDS}|{_NUMBER_WORDS}|id|identificativo|del"
        return column.is_named(_PERSON_WORDS) and all(re.fullmatch(allowed, word) for word in column.words)

    repeated = [column for column in columns if _MIN_PEOPLE <= column.distinct < column.filled]
    return next(filter(names_people, repeated), None) or next((c for c in repeated if c.is_tax_code), None)


def guess_id(columns: list[ColumnProfile], table: pl.Series, stable: list[ColumnProfile]) -> list[ColumnProfile] | None:
    """Return the id's columns: none if there is no id, and None if ids restart and no column tells them apart.

    `table` has the number of each row's table. `stable` has the date and the groups, which a correction seldom changes.
    """
    named = [column for column in columns if column.is_named(ID_WORDS)]
    named += [c for c in columns if c.distinct >= _MIN_ROWS and _is_case_number(c)]
    named = [column for column in named if column.filled == len(table)]
    for column in sorted(named, key=lambda column: column.is_named(_PERSON_WORDS)):
        if column.is_unique:
            return [column]
        is_unique_in_each = _distinct(table, column.text) == len(table)
        if is_unique_in_each and not _restarts(column, stable):
            return [column]
        parts = [other for other in columns if other.is_named(_PERIOD_WORDS) and other.distinct < column.distinct]
        if is_unique_in_each:
            parts += [other for other in columns if _distinct(table, other.text) == table.n_unique()]
            parts += [other for other in stable if other.is_date]
        for part in (part for part in parts if part.filled == len(table)):
            if _distinct(part.text, column.text) >= _NEARLY_ALL * len(table) > column.distinct:
                return [part, column]
        if is_unique_in_each:
            return None
    # Left out, an id that repeats would let a case with three reasons for its refusal count three times.
    repeated = (
        c for c in named if max(_MIN_ROWS, len(table) / _MAX_ROWS_EACH) <= c.distinct and not _restarts(c, stable)
    )
    return [*repeated][:1]


def repeats(ids: list[ColumnProfile], table: pl.Series) -> bool:
    """Whether rows of one table share the id."""
    return len(ids) == 1 and _distinct(table, ids[0].text) < len(table)


def _is_case_number(column: ColumnProfile) -> bool:
    """Whether it is called a number and no more, or is unique and called the number of something, as "N. sinistro"."""
    is_of_case = column.is_unique and not (column.is_tax_code or column.is_named(_PERSON_WORDS))
    return bool(re.fullmatch(_NUMBER_WORDS, "".join(column.words[:1] if is_of_case else column.words)))


def _restarts(column: ColumnProfile, stable: list[ColumnProfile]) -> bool:
    """Whether the rows that share an id are other cases: in many, the date or a group differs."""
    surplus = column.filled - column.distinct
    return _distinct(column.text, *(other.text for other in stable)) - column.distinct > surplus / 5


def _distinct(*columns: pl.Series) -> int:
    return pl.DataFrame({str(n): values for n, values in enumerate(columns)}).n_unique()
