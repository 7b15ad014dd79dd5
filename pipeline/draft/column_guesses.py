"""Guess which column of a log is the date, the score, the decision... from its name and its values."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import permutations

import polars as pl

from equita.pipeline.draft.attribute_guesses import (
    BIRTH_WORDS,
    GROUP_WORDS,
    AttributeGuess,
    ages_in_other_units,
    guess_attributes,
    guess_derived,
)
from equita.pipeline.draft.column_profiles import ColumnProfile, profile_columns
from equita.pipeline.draft.id_guesses import ID_WORDS, guess_id, guess_person, repeats
from equita.pipeline.draft.part_guesses import AmountGuess, StageGuess, guess_amounts, guess_stages
from equita.pipeline.draft.samples import LogSample
from equita.pipeline.read.text_values import answers
from equita.schemas.decision import Answers
from equita.schemas.text import fold

# Patterns for one word of a column's name, without case or accents.
_TIME = r"data|date|dt|giorno|day|mese|month|time|timestamp|decided|quando"
_SCORE = r"scores?|punteggio|punti|prob\w*|pd|rating|rischio|risk"
_DECISION = (
    r"decision[ei]?|delibera|approv\w+|accolt[aoei]|accettat[aoei]|accepted|concess[aoei]|granted|ammess[aoei]|"
    r"admitted|selected|selezionat[aoei]|assunt[aoei]|hired|deny|denied|rejected|respint[ao]|prediction|predicted"
)
_REFUSED = r"deny|denied|rejected|respint[ao]"
_APPLICANTS = r"candidat[ei]|candidature|domande|richieste|richiedenti|applica(nt|tion)s|applied|totale?|n"
_SURE_OUTCOME = r"insolven\w+|insolut[aoi]|default\w*|rimborsat[ao]|repaid|recid\w*"
_OUTCOME = rf"{_SURE_OUTCOME}|esito|outcome|label|target|risultato|result"
_MODEL = r"modello|model|versione?"
_STAGE = r"finale?|operatore|comitato|istruttoria|revisione|review|manuale?|automatic[ao]|screening|colloquio"
# Patterns for a whole value.
_WITHDRAWN = r"(ritirat|rinunciat)[aoe]|rinuncia|withdrawn"  # which befalls a request, and no outcome
_UNDECIDED = (
    rf"{_WITHDRAWN}|(annullat|sospes|scadut|decadut|incomplet)[aoe]|da (valutare|decidere)|pending|"
    r"in (corso|attesa|istruttoria|valutazione|lavorazione|sospeso|progress|review)|cancell?ed|expired"
)
_TOTAL = r"(?i)^((sub|grand )?total[ei]?( .*)?|tutt[ie])$"
_MAX_ANSWERS = 6
_RARE_YES = 0.25  # under this share, a gap of five points is more than a fifth of the rate
_MAX_BLANK_SHARE = 0.05  # the default of log.max_rejected


@dataclass(frozen=True)
class ColumnGuesses:
    id: list[str] | None  # None if ids restart, and nothing tells them apart
    id_repeats: bool
    person: ColumnProfile | None
    time: ColumnProfile | None
    model_version: ColumnProfile | None
    score: ColumnProfile | None
    counts: tuple[ColumnProfile, ColumnProfile] | None  # of applicants, and of those selected
    decision: ColumnProfile | None
    undecided: list[str]
    yes_is_rare: bool
    stages: list[StageGuess]
    amounts: list[AmountGuess]
    amounts_alone: bool
    outcome: ColumnProfile | None
    outcome_time: ColumnProfile | None
    unsure: ColumnProfile | None  # may be the outcome, or a second decision
    skip: dict[str, list[str]]
    attributes: list[AttributeGuess]
    odd_ages: list[ColumnProfile]  # named as ages, and not in years
    other_groups: list[ColumnProfile]
    unused: list[ColumnProfile]
    own_words: dict[str, list[str]]  # by column: the answers, where the default yes and no do not cover them
    missing_words: list[str]
    missing_is_a_group: bool  # as NA is, in a column of provinces


def guess(sample: LogSample) -> ColumnGuesses:
    table, columns = sample.rows["table"], profile_columns(sample.names, sample.rows)
    skip, is_total = _totals(columns, table)
    if skip:
        table, columns = table.filter(~is_total), profile_columns(sample.names, sample.rows.filter(~is_total))
    counts = _counts(columns)
    free = [column for column in columns if column not in (counts or ())]

    def take(fits: Callable[[ColumnProfile], object], last: bool = False) -> ColumnProfile | None:
        found = next(filter(fits, reversed(free) if last else free), None)
        if found:
            free.remove(found)
        return found

    outcome_time = take(lambda c: _is_day(c) and c.is_named(_OUTCOME))
    time = take(lambda c: _is_day(c) and c.is_named(_TIME)) or take(lambda c: _is_day(c) and not c.number_range)
    stable = [column for column in columns if column == time or column.is_named(GROUP_WORDS)]
    found = None if counts else guess_person(free)
    person = take(lambda c: c == found)
    ids = [] if counts else guess_id(free, table, stable)
    free = [column for column in free if column not in (ids or ())]
    model_version = take(lambda c: c.values and c.is_named(_MODEL) and not c.is_named(f"{_SCORE}|{_DECISION}|esito"))
    decision = score = outcome = None
    if not counts:
        decision = take(lambda c: _is_answer(c) and c.is_named(_DECISION))
        decision = decision or take(lambda c: _is_answer(c) and _holds_decisions(c))
        decision = decision or take(lambda c: _is_answer(c) and c.is_named(_OUTCOME) and _holds_withdrawals(c))
        score = take(lambda c: c.number_range and c.is_named(_SCORE))
    undecided = _undecided(decision) if decision else []
    stages = guess_stages(free, decision, undecided) if decision else []
    amounts = [] if counts else guess_amounts(free, decision)
    parts = {*(stage.name for stage in stages if not stage.source), *(amount.name for amount in amounts)}
    free = [column for column in free if column.name not in parts]
    # A log's outcome is usually appended last. Where nothing else gives the decision, "esito" may well be it.
    if decision or score:
        outcome = take(lambda c: _is_answer(c) and c.is_named(_SURE_OUTCOME) and not c.is_named(_DECISION), last=True)
    unsure = None
    if (decision or score) and not outcome:
        outcome = take(lambda c: _is_answer(c) and c.is_named(_OUTCOME) and not _is_second(c, decision), last=True)
        unsure = outcome or take(lambda c: _is_answer(c) and c.is_named(_OUTCOME), last=True)
    attributes = [*guess_attributes(free, bool(counts)), *guess_derived(columns, bool(time))]
    taken = {name for attribute in attributes for name in (attribute.name, attribute.source)}
    others = [column for column in free if column.name not in taken]
    read = (person, time, score, decision, outcome, outcome and outcome_time)
    missing = sorted({word for column in read if column for word in column.missing_words})
    words = {c.name: [value for value in c.values if value not in undecided] for c in (decision, outcome) if c}
    blanked = {attribute.name: attribute.missing for attribute in attributes}
    return ColumnGuesses(
        None if ids is None else [column.name for column in ids],
        repeats(ids or [], table),
        person,
        time,
        model_version,
        score,
        counts,
        decision,
        undecided,
        0 < _share_of_yes(decision, undecided, counts) < _RARE_YES,
        stages,
        amounts,
        bool(amounts) and not (decision or score or any(len(column.values) == 2 for column in others)),
        outcome,
        outcome_time,
        unsure,
        skip,
        attributes,
        ages_in_other_units(free),
        other_groups=[c for c in others if _could_be_attribute(c)],
        unused=[c for c in others if not _could_be_attribute(c)],
        own_words={name: values for name, values in words.items() if not _are_default_answers(values)},
        missing_words=missing,
        missing_is_a_group=any(
            word in missing and word not in blanked[c.name]
            for c in free
            if c.name in blanked
            for word in c.missing_words
        ),
    )


def _totals(columns: list[ColumnProfile], table: pl.Series) -> tuple[dict[str, list[str]], pl.Series]:
    """Return the words that mark rows of totals, by column, and flag those rows.

    Outside a column of groups or a table of counts, "totale" may be a value like any other, unless it ends its table.
    """
    skip, flags = {}, table.is_null()
    is_last, has_counts = table.is_last_distinct(), bool(_counts(columns))
    for column in columns:
        is_total = column.text.str.contains(_TOTAL).fill_null(False)
        is_marker = has_counts or column.is_named(GROUP_WORDS) or is_last.filter(is_total).all()
        if is_total.any() and is_marker and not is_total.all():
            skip[column.name], flags = column.text.filter(is_total).unique().sort().to_list(), flags | is_total
    return ({}, table.is_null()) if flags.all() else (skip, flags)


def _counts(columns: list[ColumnProfile]) -> tuple[ColumnProfile, ColumnProfile] | None:
    """Return the columns of applicants and of selected, if the rows are a table of those."""
    for applicants, selected in permutations((column for column in columns if column.number_range), 2):
        if applicants.is_named(_APPLICANTS) and selected.is_named(_DECISION) and not selected.is_named(_REFUSED):
            total, part = (
                c.text.str.replace_all(r"\D(\d{3})", "$1").cast(pl.Int64, strict=False) for c in (applicants, selected)
            )
            if (
                (part > 1).any()
                and (total > _MAX_ANSWERS).any()
                and (part <= total).all()
                and total.count() == applicants.filled
            ):
                return applicants, selected
    return None


def _undecided(decision: ColumnProfile) -> list[str]:
    words = [value for value in decision.values if re.fullmatch(_UNDECIDED, fold(value).replace("_", " "))]
    return [*words, ""] if decision.text.null_count() > _MAX_BLANK_SHARE * len(decision.text) else words


def _is_second(column: ColumnProfile, decision: ColumnProfile | None) -> bool:
    """Whether a column that is named like an outcome shows signs of being another decision."""
    shared = [value for value in column.values if decision and fold(value) in map(fold, decision.values)]
    is_stage = column.is_named(f"{_DECISION}|{_STAGE}|{_MODEL}")
    return is_stage or _holds_decisions(column) or not _are_default_answers(shared)


def _holds_decisions(column: ColumnProfile) -> bool:
    return any(re.fullmatch(_DECISION, fold(value)) for value in column.values)


def _holds_withdrawals(column: ColumnProfile) -> bool:
    return any(re.fullmatch(_WITHDRAWN, fold(value)) for value in column.values)


def _are_default_answers(values: list[str]) -> bool:
    return not answers(pl.Series(values, dtype=pl.String), Answers().answers).has_nulls()


def _is_day(column: ColumnProfile) -> bool:
    return column.is_date and not column.is_named(BIRTH_WORDS)


def _is_answer(column: ColumnProfile) -> bool:
    return 0 < len(column.values) <= _MAX_ANSWERS and not column.is_date


def _could_be_attribute(column: ColumnProfile) -> bool:
    return column.has_groups and not (column.could_be_birth_date or column.is_tax_code or column.is_named(ID_WORDS))


def _share_of_yes(
    decision: ColumnProfile | None, undecided: list[str], counts: tuple[ColumnProfile, ColumnProfile] | None
) -> float:
    """Return the share of cases with a yes; in a log's own words, that of the rarest. 0 if it cannot be told."""
    if counts:
        applicants, selected = (float(column.text.cast(pl.Float64, strict=False).sum()) for column in counts)
        return selected / max(applicants, 1)
    if not decision:
        return 0
    decided = decision.text.filter(decision.text.is_in([word for word in decision.values if word not in undecided]))
    said = answers(decided, Answers().answers)
    yeses = decided.unique_counts().sort()[0] if said.has_nulls() else said.sum()
    return float(yeses) / max(len(decided), 1)
