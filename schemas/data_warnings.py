"""`DataWarning`: a sign that the log was misread, so that a figure may be wrong, with the setting that mends it."""

from dataclasses import dataclass
from enum import StrEnum


class WarningKind(StrEnum):
    TOTALS_AS_GROUP = "totals_as_group"
    TWO_SPELLINGS = "two_spellings"
    SHARED_WORDING = "shared_wording"
    STAND_INS_IN_BANDS = "stand_ins_in_bands"
    DATES_IN_BANDS = "dates_in_bands"
    PERCENT_AS_FRACTION = "percent_as_fraction"
    MISSING_BLANKS_ANSWER = "missing_blanks_answer"
    DATA_ABOVE_HEADER = "data_above_header"
    DAY_ORDER = "day_order"
    FUTURE_DATES = "future_dates"
    FILE_FILTERED_OUT = "file_filtered_out"
    KEEP_MATCHES_NOTHING = "keep_matches_nothing"
    REPEATED_ROWS = "repeated_rows"
    REPEATED_IDS = "repeated_ids"
    ROWS_NOT_REPEATED = "rows_not_repeated"
    ROWS_LEFT_BEHIND = "rows_left_behind"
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
