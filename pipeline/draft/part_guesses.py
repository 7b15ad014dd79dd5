"""Guess the other parts of a decision: the stages that come before it, and the amounts that come with it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import polars as pl

from equita.pipeline.draft.column_profiles import ColumnProfile, without_accents
from equita.pipeline.read.number_columns import unit_sign
from equita.pipeline.read.text_values import answers
from equita.schemas.decision import Answers
from equita.schemas.text import fold

# Patterns for one word. The stages are in their usual order.
_STAGES = (
    r"cv|curriculum|screening|preselezione|requisiti|shortlist\w*",
    r"test|prova|scritto|assessment",
    r"colloquio|orale|intervista|interview\w*",
)
_STOPPED = r"(scartat|respint|esclus|bocciat|rifiutat)[aoei]|non|ko|rejected|failed"
_PRICES = r"tasso|taeg|tan|spread|apr|interest|premio|premium|prezzo|price|stipendio|retribuzione|ral|salary|wage"
_SUMS = r"importo|ammontare|amount|fido|limite?|massimale|sconto|discount|bonus|rate|pay"
_OF_THE_APPLICANT = r"richiest[oa]|requested|atteso|attesa|expected|precedente|previous"
_FEW_VALUES = 6


@dataclass(frozen=True)
class StageGuess:
    name: str
    own_words: Sequence[str] = ()  # to share out between yes and no
    source: str | None = None
    yes: Sequence[str] = ()
    no: Sequence[str] = ()


@dataclass(frozen=True)
class AmountGuess:
    name: str
    is_sure: bool  # that it is set by whoever decides, as a price is and a sum asked for is not
    unit: str | None
    only_for: str | None
    missing: Sequence[str]
    needs_decimal: bool


def guess_stages(columns: list[ColumnProfile], decision: ColumnProfile, undecided: list[str]) -> list[StageGuess]:
    """Columns of two answers that are named as stages are, if no case passes one after failing another."""
    named = [c for c in columns if len(c.values) == 2 and c.is_named("|".join(_STAGES))]
    named.sort(key=lambda column: (-column.filled, -int(_said(column).sum()), _place(column.words)))
    steps = [_said(column) for column in (*named, decision)]
    if any((later & ~earlier).any() for earlier, later in pairwise(steps)):
        return []
    stages = [StageGuess(c.name, c.values if _said(c).count() < c.filled else ()) for c in named]
    return stages or _of_statuses(decision, [value for value in decision.values if value not in undecided])


def _of_statuses(decision: ColumnProfile, statuses: list[str]) -> list[StageGuess]:
    """A stage for each status such as `scartato cv`. The last refusal of all is the decision's own."""
    words = {status: re.findall("[a-z]+", without_accents(fold(status))) for status in statuses}
    refusals = [status for status in statuses if any(re.fullmatch(_STOPPED, word) for word in words[status])]
    stages, stopped = [], list[str]()
    for pattern in _STAGES:
        found = {status: word for status in refusals for word in words[status] if re.fullmatch(pattern, word)}
        stopped += (own := [status for status in found if status not in stopped])
        if own and len(stopped) < len(refusals):
            passed = [status for status in statuses if status not in stopped]
            stages.append(StageGuess(found[own[0]], source=decision.name, yes=passed, no=own))
    return stages


def guess_amounts(columns: list[ColumnProfile], decision: ColumnProfile | None) -> list[AmountGuess]:
    found = []
    for column in columns:
        if column.number_range and column.distinct > _FEW_VALUES and column.is_named(f"{_PRICES}|{_SUMS}"):
            only_for = _only_for(column, decision) if decision else None
            is_sure = bool(only_for or not decision or column.is_named(_PRICES))
            signs = column.text.str.extract(r"(?i)([€$£%]|eur)").drop_nulls().unique()
            units = set(map(unit_sign, signs))
            unit, missing = units.pop() if len(units) == 1 else None, column.missing_words
            is_sure &= not column.is_named(_OF_THE_APPLICANT)
            found.append(AmountGuess(column.name, is_sure, unit, only_for, missing, column.needs_decimal))
    return found


def _only_for(column: ColumnProfile, decision: ColumnProfile) -> str | None:
    """The one answer whose cases have an amount other than zero; "" if the log's own words hide which that is."""
    has_amount = column.text.str.contains("[1-9]").fill_null(False)
    if len(words := decision.text.filter(has_amount).drop_nulls().unique()) != 1 or len(decision.values) < 2:
        return None
    return {True: "yes", False: "no", None: ""}[answers(words, Answers().answers)[0]]


def _said(column: ColumnProfile) -> pl.Series:
    return answers(column.text, Answers().answers)


def _place(words: list[str]) -> int:
    return next(at for at, pattern in enumerate(_STAGES) if any(re.fullmatch(pattern, word) for word in words))
