"""Word why rows were rejected, with a remedy that gets the file loaded: which one depends on the column's part."""

import re
from datetime import date, timedelta

from equita.schemas.quarantine import QuarantineReason as Reason
from equita.schemas.row_checks import FIRST_DAY, LAST_DAY, MAX_SCORE
from equita.schemas.settings import Settings
from equita.schemas.text import as_toml, fold

_SAS_ZERO = date(1960, 1, 1)


def explain_rejection(settings: Settings, reason: Reason, column: str, value: str | None) -> str:
    """What the rows have, and the remedy. `value` is the failing cell of the first of them."""
    match reason:
        case Reason.MALFORMED_ROW:
            return (
                "the wrong number of cells, an open quote or bad JSON. Quote cells that hold the delimiter, and write "
                'a quote inside one as "", not as \\". Remove lines that are no part of the table, such as a footer'
            )
        case Reason.BLANK_VALUE:
            return f"a blank {column!r}. {_blank_remedy(settings, column, (value or '').strip())}"
        case Reason.UNREADABLE_NUMBER:
            return f"no number in {column!r}. {_number_remedy(settings, column)}"
        case Reason.UNREADABLE_DATE:
            return f"no date in {column!r}. {_date_remedy(settings, column, (value or '').strip())}"
        case Reason.UNKNOWN_ANSWER:
            return f"neither yes nor no in {column!r}. {_answer_remedy(settings, column)}"
        case Reason.OUT_OF_RANGE:
            return f"{column!r} out of range. {_range_remedy(settings, column)}"
        case Reason.OUTCOME_BEFORE_DECISION:
            return f"a date in {column!r} before the decision's. Check outcome.time and log.time"
        case Reason.YES_AFTER_NO:
            return (
                f"a yes in {column!r} after a no at an earlier stage. List [stages] in the order in which cases pass "
                "them, and leave blank a stage that a case skipped"
            )
        case _:
            return f"different values in the columns named {column!r}. Rename one"


def _blank_remedy(settings: Settings, column: str, value: str) -> str:
    log, decision = settings.log, settings.decision
    move = "take it out of log.missing, and list it in attributes.NAME.missing where it does mean blank"
    is_in_missing = fold(value) in map(fold, log.missing)
    if column == decision.column and is_in_missing:
        if fold(value) in decision.answers:
            return f"It is a yes or a no, but log.missing blanks it in every column: {move}"
        return "log.missing blanks it. If it means that there is no decision, list it in decision.undecided"
    if column == decision.column:
        return 'If a blank means that there is no decision, list "" in decision.undecided. Otherwise fill it in'
    if is_in_missing and settings.score and column == settings.score.column:
        return "log.missing blanks it. If it means that the case has no score, list it in score.missing"
    remedy = f"Fill it in, or leave out rows that are no cases, such as totals: log.skip = {as_toml({column: ['']})}"
    if column == log.time and decision.column:
        remedy += f". Rows with no decision need no date: list their {decision.column!r} in decision.undecided"
    return f"log.missing blanks it: if it is a real value, {move}. If not: {remedy}" if is_in_missing else remedy


def _date_remedy(settings: Settings, column: str, value: str) -> str:
    if re.fullmatch(r"[12]\d{4}([.,]0*)?", value):
        day = _SAS_ZERO + timedelta(int(value[:5]))
        return (
            f"It may be a day number of SAS or Stata, which count from 1960: {value} is then {day}. Export it as a "
            "date, with the format yymmdd10. in SAS or %td in Stata"
        )
    if re.fullmatch(r"2\d{9}(\d{3})?", value):
        return "It may be a time of SAS or Stata, which count from 1960. Export it as a date"
    month = re.fullmatch(r"([^\W\d_]{3,9})([ /.-]*)(\d\d|\d{4})", value)
    example = (
        f' = "{"%b" if len(month[1]) == 3 else "%B"}{month[2]}{"%y" if len(month[3]) == 2 else "%Y"}"' if month else ""
    )
    return f"Set log.time_format{example}, or {_stand_in_remedy(settings, column)}"


def _stand_in_remedy(settings: Settings, column: str) -> str:
    """What to do with a word for blank. Where a value is needed, log.missing would only bring another refusal."""
    log, decision, score = settings.log, settings.decision, settings.score
    if score and column in score.columns:
        return "list words for no score in score.missing"
    if column not in (log.time, log.count, decision.count):
        return "list words for blank in log.missing"
    remedy = f"leave out rows that are no cases by listing their {column!r} in log.skip"
    if column == log.time and decision.column:
        remedy += (
            f". If the rows have no decision, list the stand-in in log.missing and their {decision.column!r} in "
            "decision.undecided"
        )
    return remedy


def _number_remedy(settings: Settings, column: str) -> str:
    sources = settings.attribute_sources.items()
    if banded := [name for name, source in sources if source == column and settings.attributes[name].bands]:
        totals = "" if banded[0] in settings.registry_attributes else ", and a row of totals in log.skip"
        return (
            f"Check log.decimal, or list words for blank in attributes.{banded[0]}.missing{totals}. "
            'Only numbers can be cut into bands: for a date of birth, add derive = "age"'
        )
    return f"Check log.decimal, or {_stand_in_remedy(settings, column)}"


def _answer_remedy(settings: Settings, column: str) -> str:
    stages = [name for name, source in settings.stage_sources.items() if fold(source) == fold(column)]
    is_decision = fold(column) == fold(settings.decision.column or "")
    if len(stages) + is_decision > 1:
        return (
            "List the status under the step at which it stops a case, as its no, or under undecided. One that only "
            f"the decision refuses must be in stages.{stages[-1]}.yes too"
        )
    if is_decision:
        return "List the word in decision.yes, decision.no or, if it means no decision, decision.undecided"
    if stages:
        return (
            f"List the word in stages.{stages[0]}.yes, .no or .undecided or, if it stands for a blank, in log.missing"
        )
    if settings.recommendation and column == settings.recommendation.column:
        return "List the word in recommendation.yes, recommendation.no or recommendation.referred"
    if settings.outcome and column == settings.outcome.column:
        return "List the word in outcome.yes, outcome.no or log.missing"
    return "Write 1 or 0"


def _range_remedy(settings: Settings, column: str) -> str:
    score, log = settings.score, settings.log
    if score and column in (score.column, score.shadow):
        if not score.is_probability:
            return f"Scores lie within {MAX_SCORE:,} of zero: rescale them, or list a code in score.missing"
        return (
            "A probability lies between 0 and 1. List a code for no score in score.missing or, for points, set "
            "score.is_probability = false"
        )
    if column == log.count:
        return (
            "A count is a whole number, 0 or more. Weights are not supported: remove log.count to count each row once"
        )
    if column == settings.decision.count:
        return f"It is a whole number from 0 to the row's {log.count!r}. Rates and weights are not supported"
    return f"Dates lie between {FIRST_DAY.year} and {LAST_DAY.year}; mend them, or {_stand_in_remedy(settings, column)}"
