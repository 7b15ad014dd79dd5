"""Compare scores with two things: the records of all cases, and the outcomes of those whose decision revealed them.

Where one decision hides outcomes, the records fall short of what the other would have shown. A sound score predicts
the revealed outcomes. One that was fitted to the log predicts the records.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from equita.pipeline.core.measure.count_arrays import CountArrays
from equita.pipeline.core.measure.intervals import Flags, Floats, Integers
from equita.pipeline.core.monitor.gap_series import LOOKBACK_WINDOWS, MIN_CASES, log_odds, trailing_sum
from equita.schemas.spec import YesNo

MIN_SHORTFALL = 0.2  # in log-odds: records nearer than this to the revealed outcomes cannot be told from them


@dataclass(frozen=True)
class Records:
    """Sums by [group, window or look]. An event is what the revealing decision bets on; unknown counts as none."""

    cases: Floats
    events: Floats
    expected: Floats  # events, by the scores
    revealed: Floats  # cases with that decision and a known outcome
    revealed_events: Floats
    revealed_expected: Floats

    @classmethod
    def of(cls, cells: CountArrays, revealing: YesNo, prefix: str = "") -> Self:
        """Return the records of each group, and in a last row those of all groups together."""

        def total(*names: str) -> Floats:
            return with_total(np.sum([cells[prefix + name] for name in names], axis=0))

        cases, expected = total("scored"), total("score_sum")
        yeses, yes_expected = total("scored_tp", "scored_fp"), total("score_sum_tp", "score_sum_fp")
        if revealing == "yes":
            return cls(cases, total("scored_positive"), expected, yeses, total("scored_tp"), yes_expected)
        events, noes = total("scored_negative"), total("scored_positive", "scored_negative") - yeses
        no_expected = noes - total("score_sum_positive", "score_sum_negative") + yes_expected
        return cls(cases, events, cases - expected, noes, events - total("scored_fp"), no_expected)

    def select(self, rows: list[int], windows: Flags | bool = True) -> Self:
        return type(self)(*(values[rows] * windows for values in vars(self).values()))

    def pooled(self, ends: Integers, span: int) -> Self:
        return type(self)(*trailing_sum(np.array(list(vars(self).values())), ends, span))

    @property
    def above_scores(self) -> Floats:
        """How far the records lie above the scores, in log-odds."""
        return _apart(self.events, self.expected, self.cases)

    @property
    def revealed_above_scores(self) -> Floats:
        return _apart(self.revealed_events, self.revealed_expected, self.revealed)

    @property
    def information(self) -> Floats:
        """The inverse of the variance of `revealed_above_scores`, were the scores sound and all alike."""
        return self.revealed_expected * (1 - self.revealed_expected / np.maximum(self.revealed, 1))

    def fit(self) -> Floats:
        """Return 1 where the scores predict the records, 0 where they predict the revealed outcomes, as a share."""
        shortfall = self.revealed_above_scores - self.above_scores
        # A group that is almost never selected has no shortfall of its own: that of the whole log is the smaller.
        shortfall = np.fmax(shortfall, shortfall[-1])
        share: Floats = 1 - abs(self.above_scores) / np.maximum(shortfall, 1e-9)
        # A log that keeps only the events has outcomes of 100%, beside which any score seems to fit the records.
        comparable = (shortfall[-1] >= MIN_SHORTFALL) & (self.revealed_events[-1] < self.revealed[-1])
        return np.where(np.isnan(self.above_scores), np.nan, np.where(comparable, np.maximum(share, 0), 0))

    def outcomes_rose(self, ends: Integers, span: int) -> Flags:
        """Flag the looks at which the whole log's outcomes had risen to meet the scores, as after a break in recording.

        The last `span` windows are compared with the first of the lookback. In a loop it is the scores that fall.
        """
        everyone = self.select([-1])
        first = np.maximum(ends - LOOKBACK_WINDOWS, np.argmax(everyone.revealed[0] > 0))
        then, now = everyone.pooled(np.minimum(first + span, ends), span), everyone.pooled(ends, span)
        rise = _log_odds(now.revealed_events, now.revealed) - _log_odds(then.revealed_events, then.revealed)
        rose: Flags = (rise > (then.revealed_above_scores - then.above_scores) / 3)[0]
        return rose

    def z_above(self, design_effect: Floats, shift: Floats | float = 0) -> Floats:
        """Return z for the first two rows' revealed outcomes lying above the scores, once shifted by some log-odds."""
        excess = self.revealed_events - self.revealed_expected - shift * self.information
        z: Floats = excess[:2].sum(0) / np.sqrt(design_effect * np.maximum(self.information[:2].sum(0), 1))
        return z


def with_total(values: Floats) -> Floats:
    return np.vstack([values, values.sum(0)])


def _apart(events: Floats, expected: Floats, cases: Floats) -> Floats:
    return _log_odds(events, cases) - _log_odds(expected, cases)


def _log_odds(events: Floats, cases: Floats) -> Floats:
    return np.where(cases >= MIN_CASES, log_odds(np.maximum(events, 0), cases)[0], np.nan)
