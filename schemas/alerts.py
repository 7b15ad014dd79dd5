"""The codes used in alerts: kinds, shapes, evidence for a loop, and why a check could not run."""

from enum import StrEnum

VOLUME = "volume"  # the `metric` of a data_quality alert on the number of cases


class Kind(StrEnum):
    LEVEL = "level"  # the chosen criterion went beyond the tolerance
    DRIFT = "drift"  # a group's gap from the reference moved
    FEEDBACK_LOOP = "feedback_loop"  # compatible with one; a log never proves it
    DATA_QUALITY = "data_quality"  # a jump common to all groups, or a large group that vanished
    NO_DATA = "no_data"  # a closed window holds no decision


class Shape(StrEnum):
    STEP = "step"
    GRADUAL = "gradual"


class Direction(StrEnum):
    UP = "up"
    DOWN = "down"


class Status(StrEnum):
    OPEN = "open"
    ACCEPTED = "accepted"  # of an incident only: its alerts stay open
    CLOSED = "closed"


class LoopSign(StrEnum):
    """One item of evidence for a feedback loop. The comments say what its `value` is."""

    GRADUAL_DRIFT = "gradual_drift"  # share of the evidence, in the mean scores, for a gradual change over a step
    MODEL_VERSIONS = "model_versions"  # how many came into use since the change began
    MOVES_AT_RETRAINING = "moves_at_retraining"  # share of the mean-score gap's movement that came with them
    RECORDS_FOLLOW = "records_follow"  # t: recorded positives, which the next model learns from, moved the same way
    # t: the scores moved further than the outcomes bear out, among these cases. One that holds is enough.
    OUTRUNS_SELECTED = "outruns_selected"
    OUTRUNS_UNSELECTED = "outruns_unselected"
    OUTRUNS_LOTTERY = "outruns_lottery"
    OUTRUNS_REPORTS = "outruns_reports"
    # z: from the log's first year, scores stand apart from independent reports. The loop may predate the log.
    APART_FROM_REPORTS = "apart_from_reports"
    JUMP_AT_CUTOFF = "jump_at_cutoff"  # z: the decision itself changes what is recorded
    FITS_RECORDS = "fits_records"  # 1 if scores predict the records, 0 if the outcomes that the decision reveals
    APART_FROM_OUTCOMES = "apart_from_outcomes"  # z: those outcomes are better than the live score says
    # Against the shadow. The first two are shares of the way from the shadow to the records.
    MOVES_TO_RECORDS = "moves_to_records"  # how far the live score has gone, in the group that went least far
    MOVES_AT_SEVERAL_RELEASES = "moves_at_several_releases"  # how far at all releases but the one that moved it most
    UNEXPLAINED_BY_OUTCOMES = "unexplained_by_outcomes"  # share of that move which the revealed outcomes did not make
    WIDENS_GAP = "widens_gap"  # log-odds that the move added to the gap between the two groups' scores


class Rival(StrEnum):
    """Another cause that could produce the same evidence as a loop."""

    DECAYING_INPUT = (
        "decaying_input"  # an input is losing its meaning for the group, and retraining does not correct it
    )
    MODEL_CHANGES = "model_changes"  # successive versions were changed by design, each in the same direction
    APPLICANTS_CHANGED = "applicants_changed"  # the group's cases changed in a way that the model misreads
    RECORDING_CHANGED = "recording_changed"  # the way outcomes are recorded changed for the group
    MISCALIBRATION = "miscalibration"  # the score was off for the group from the start
    UNEQUAL_REPORTING = "unequal_reporting"  # the independent channel reports one group more than the other
    SCORES_RUN_LOW = "scores_run_low"  # they are sound but cautious for all groups, by about what the records miss


class ShapingBasis(StrEnum):
    """How it is known whether the decisions shape the records, or why it is not."""

    OUTCOMES_HIDDEN = "outcomes_hidden"  # by outcome.observed_for
    JUMP = "jump"  # the recorded positives jump at the cut-off
    NO_JUMP = "no_jump"
    BUNCHING = "bunching"  # cases crowd on one side of the cut-off, which fakes a jump
    NO_CUTOFF = "no_cutoff"  # no cut-off decides, or too few mature cases lie near it


class Check(StrEnum):
    """What the monitor looks for in each attribute."""

    LEVEL = "level"
    SELECTION_DRIFT = "selection_drift"
    OUTCOME_DRIFT = "outcome_drift"  # in the rates that need outcomes
    FEEDBACK_LOOP = "feedback_loop"


class Obstacle(StrEnum):
    """Why a check could not run."""

    NO_TIME = "no_time"
    NO_SCORE = "no_score"
    SCORE_NOT_PROBABILITY = "score_not_probability"  # and the outcomes could not turn it into one
    NO_OUTCOME = "no_outcome"
    NO_MODEL_VERSION = "no_model_version"
    OUTCOMES_HIDDEN = "outcomes_hidden"  # the chosen criterion needs outcomes that one decision hides
    ONE_GROUP = "one_group"
    TOO_FEW_WINDOWS = "too_few_windows"  # closed ones; for what needs outcomes, mature ones
    TOO_FEW_CASES = "too_few_cases"  # in the recent windows, for every pair of groups
    TOO_FEW_VERSIONS = "too_few_versions"  # the model was retrained too seldom for a loop to show


class Advice(StrEnum):
    """What to start logging; each value is the setting that would name it."""

    TIME = "log.time"
    SCORE = "score.column"
    PROBABILITY = "score.is_probability"
    OUTCOME = "outcome.column"
    MODEL_VERSION = "log.model_version"
    OUTCOME_TIME = "outcome.time"  # without it, late outcomes can pass for drift
    LOTTERY = "log.explored"  # shows the outcomes that refusals hide
    REPORTS = "outcome.reported"  # shows loops that act on the recording, or that settled before the log began
    SHADOW = "score.shadow"  # shows a loop within months of the first retraining
