"""Guess the attributes, with their other spellings and codes for blank, and those that can be derived."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from equita.pipeline.draft.column_profiles import ColumnProfile, without_accents
from equita.pipeline.read.ages import MAX_AGE
from equita.pipeline.read.number_columns import CODES
from equita.schemas.text import fold

BIRTH_WORDS = r"nascita|nato|dob|birth\w*|born"
_AGE = r"eta|age"
_SEX = r"sesso|genere|sex|gender"
_ORIGIN = r"cittadinanza|citizenship|nazionalita|nationality"
# Without disability, whose values may well be "totale" and "parziale".
GROUP_WORDS = rf"{_AGE}|{_SEX}|{_ORIGIN}|race|razza|etnia|ethnic\w*|area|regione|region|religione?|gruppo|group"
_DISABILITY = r"disabilita|disability"
_SEXES = {
    "F": r"f|femmin[ae]|femminile|donn[ae]|females?|wom[ae]n",
    "M": r"m|maschio?|maschile|uomo|uomini|males?|m[ae]n",
}
_UNDECLARED = r"[-?.]+|sconosciut[ao]|ignot[ao]|unknown|missing|non (indicat[ao]|specificat[ao]|disponibile|not[ao])"
_FEW_VALUES = 6
_MAX_CLASSES = 15
_MOSTLY = 0.9


@dataclass(frozen=True)
class AttributeGuess:
    name: str
    values: Sequence[str] = ()
    needs_bands: bool = False
    merge: dict[str, list[str]] = field(default_factory=dict)
    missing: Sequence[str] = ()
    source: str | None = None
    derive: str | None = None
    time_format: str | None = None


def guess_attributes(columns: list[ColumnProfile], is_aggregated: bool) -> list[AttributeGuess]:
    """In a table of counts, a group may have a single row."""
    ages = [column for column in columns if _is_numeric_age(column) and _is_in_years(column)]
    groups = [
        column
        for column in columns
        if column not in (*ages, *ages_in_other_units(columns))
        and column.values
        and column.is_named(f"{GROUP_WORDS}|{_DISABILITY}")
        and (is_aggregated or column.has_groups or column.distinct <= _FEW_VALUES)
    ]
    return [*map(_groups, groups), *(() if any(c.is_named(_AGE) for c in groups) else map(_ages, ages))]


def ages_in_other_units(columns: list[ColumnProfile]) -> list[ColumnProfile]:
    """The columns named as ages that hold days, months or years of birth. A few codes of classes are groups."""
    return [c for c in columns if _is_numeric_age(c) and not _is_in_years(c) and c.distinct > _MAX_CLASSES]


def _is_numeric_age(column: ColumnProfile) -> bool:
    return bool(column.number_range) and column.distinct > _FEW_VALUES and column.is_named(_AGE)


def _is_in_years(column: ColumnProfile) -> bool:
    numbers = column.text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).drop_nulls()
    numbers = numbers.filter(~numbers.is_in(CODES))
    years = numbers.filter(numbers.is_between(0, MAX_AGE))
    return len(years) >= _MOSTLY * len(numbers) and bool((years > _MAX_CLASSES).any())


def guess_derived(columns: list[ColumnProfile], is_dated: bool) -> list[AttributeGuess]:
    """Return the attributes that a birth date or a codice fiscale gives, and no column does. Age needs a date."""
    code = next((column for column in columns if column.is_tax_code), None)
    birth = next((column for column in columns if column.could_be_birth_date and column.is_named(BIRTH_WORDS)), None)
    derivable = (
        ("sesso", "sex", _SEX, code),
        ("eta", "age", _AGE, (birth or code) if is_dated else None),
        ("paese_nascita", "born_abroad", f"{_ORIGIN}|estero", code),
    )
    return [
        AttributeGuess(
            name, needs_bands=derive == "age", source=source.name, derive=derive, time_format=source.time_format
        )
        for name, derive, words, source in derivable
        if source and not any(column.is_named(words) or fold(column.name) == name for column in columns)
    ]


def _groups(column: ColumnProfile) -> AttributeGuess:
    is_sex = column.is_named(_SEX)
    has_letters = is_sex and any(re.fullmatch("|".join(_SEXES.values()), fold(value)) for value in column.values)
    # Among other codes of two capitals, NA is Naples or Namibia.
    has_codes = sum(bool(re.fullmatch("[A-Z]{2}", value)) for value in column.values) > 1
    missing = [word for word in column.missing_words if not (has_codes and word == "NA")]
    missing += [v for v in column.values if re.fullmatch(_UNDECLARED + (r"|0|9+" if has_letters else ""), fold(v))]
    spellings: dict[str, list[str]] = {}
    for value in (value for value in column.values if value not in missing):
        key = re.sub(r"(?<=[^\W\d])[-_. ]+(?=[^\W\d])|\.0*$", "", without_accents(fold(value)))
        key = next((sex for sex, words in _SEXES.items() if is_sex and re.fullmatch(words, key)), key)
        spellings.setdefault(key, []).append(value)
    names = [sorted(values, key=len) if is_sex else values for values in spellings.values()]
    merge = {first: others for first, *others in names if others}
    return AttributeGuess(column.name, [values[0] for values in names], merge=merge, missing=missing)


def _ages(column: ColumnProfile) -> AttributeGuess:
    years = column.text.cast(pl.Float64, strict=False)
    # 0 is a stand-in only where there are no children.
    lowest = 0 if years.is_between(1, 10).any() else 1
    codes = column.text.filter(~years.is_between(lowest, MAX_AGE)).unique().sort().to_list()
    missing = [*column.missing_words, *(codes if len(codes) <= _FEW_VALUES else ())]
    return AttributeGuess(column.name, needs_bands=True, missing=missing)
