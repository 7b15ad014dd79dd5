"""`DataWarning`: a sign that the log was misread, so that a figure may be wrong, with the setting that mends it."""

from dataclasses import dataclass
from datetime import date
from enum import StrEnum

MIN_ROWS_NAMED = 5  # a rarer value may be a stray cell about one person


class WarningKind(StrEnum):
    TOTALS_AS_GROUP = "totals_as_group"
    TWO_SPELLINGS = "two_spellings"
    DOUBTFUL_NUMBERS = "doubtful_numbers"
    UNREAD_AMOUNTS = "unread_amounts"
    NO_CHALLENGER = "no_challenger"
    DOUBTFUL_OUTCOMES = "doubtful_outcomes"
    LATE_OUTCOMES = "late_outcomes"
    MISSING_BLANKS_ANSWER = "missing_blanks_answer"
    DATA_ABOVE_HEADER = "data_above_header"
    DAY_ORDER = "day_order"
    FUTURE_DATES = "future_dates"
    FILE_FILTERED_OUT = "file_filtered_out"
    KEEP_MATCHES_NOTHING = "keep_matches_nothing"
    REPEATED_ROWS = "repeated_rows"
    ROWS_NOT_REPEATED = "rows_not_repeated"
    ROWS_LEFT_BEHIND = "rows_left_behind"
    PAST_RETENTION = "past_retention"
    DOUBTFUL_SNAPSHOT = "doubtful_snapshot"
    FEW_MATCHED = "few_matched"
    NOT_DERIVED = "not_derived"


@dataclass(frozen=True)
class DataWarning:
    """It is stored and published, and erasure never touches it: so it holds no id, and no value that may be rare."""

    kind: WarningKind
    message: str  # without the name of its file
    rows: int | None
    setting: str | None = None
    attribute: str | None = None
    name: str | None = None  # under which log.confirmed ends it, where its kind and file would say too little
    withholds: bool | None = None  # whether it could change a verdict, where the number of its rows does not tell
    since: date | None = None  # if it concerns only the cases from this day on, whose gaps it could only hide
