"""The reason codes of quarantined rows."""

from enum import StrEnum


class QuarantineReason(StrEnum):
    MALFORMED_ROW = "malformed_row"
    BLANK_VALUE = "blank_value"
    UNREADABLE_NUMBER = "unreadable_number"
    UNREADABLE_DATE = "unreadable_date"
    UNKNOWN_ANSWER = "unknown_answer"
    OUT_OF_RANGE = "out_of_range"
    OUTCOME_BEFORE_DECISION = "outcome_before_decision"
    YES_AFTER_NO = "yes_after_no"  # at a stage, or in the decision, of a case that an earlier stage stopped
    REPEATED_COLUMNS_DIFFER = "repeated_columns_differ"
    CONFLICTING_ID = "conflicting_id"
    ERASED = "erased"
    PAST_RETENTION = "past_retention"
    FILTERED = "filtered"  # by log.keep or log.skip: no bad row, but no case either
