"""Judge what has become of a gap: is it now within the tolerance and, if not, has it moved?

See docs/reference/incidents.md.
"""

from datetime import date
from math import sqrt
from typing import NamedTuple

from scipy.special import stdtrit

from equita.pipeline.core.follow_up.course import Course, Pooled
from equita.schemas.follow_up import Change
from equita.schemas.periods import first_month, shift, window_end

# The months after which a gap may be called resolved, and each look's α. A gap at the tolerance passes in half of it.
_LOOKS = {6: 0.005, 12: 0.03, 24: 0.005, 36: 0.005, 48: 0.005}
_MOVED_ALPHA = 0.01
_WORSE_ALPHA = 0.002  # harm is looked for every month, in an accepted gap too, so each look has less


class Progress(NamedTuple):
    result: Change
    before: Pooled | None
    after: Pooled | None
    next_look: date | None = None  # the last day of the decisions that it needs


def since_remedy(course: Course, applied: date, later: Course, start: date) -> Progress:
    """It says that the gap moved, never that the remedy moved it. The months from `start` on are those of `later`."""
    months = later.latest(start)
    before, after = course.pooled(course.steady_before(applied)), later.pooled(months)
    if _is_resolved(later, months):
        return Progress(Change.RESOLVED, before, after)
    result = before and after and _worsening(before, after)
    if not result and before and after and after.found.assessable.item() and len(later.since(start)) >= min(_LOOKS):
        is_narrower = abs(before.gap) - abs(after.gap) > _margin(before, after, _MOVED_ALPHA)
        result = Change.NARROWED if is_narrower else Change.UNCHANGED
    return Progress(result or Change.TOO_EARLY, before, after, _next_look(later, months, start))


def closed_by_itself(course: Course, later: Course, start: date) -> Progress | None:
    """The same with no remedy, if the gap is resolved."""
    if not _is_resolved(later, months := later.latest(start)):
        return None
    before = course.pooled(course.steady_before(later.months[months.start]))
    return Progress(Change.RESOLVED, before, later.pooled(months))


def worse_since(course: Course, day: date) -> Progress | None:
    """How the gap is worse from this day on than before it; None if it is not, measurably."""
    if not (months := course.latest(first_month(day))) or course.looks_within(months):
        return None
    before, after = course.pooled(course.steady_before(day)), course.pooled(months)
    return Progress(result, before, after) if before and after and (result := _worsening(before, after)) else None


def fallen_since(course: Course, first: date) -> Pooled | None:
    """The gap since its last move, if that came after the `first` month and took it to where it looks within."""
    months = course.latest(first)
    return course.pooled(months) if months != course.since(first) and course.looks_within(months) else None


def _is_resolved(course: Course, months: range) -> bool:
    """Whether a planned look at these months has shown the gap to be within, and it has stayed there."""
    looks = ((months[:length], alpha) for length, alpha in _LOOKS.items() if length <= len(months))
    return course.looks_within(months) and any(
        course.looks_within(own) and (pooled := course.pooled(own)) and pooled.is_within(alpha) for own, alpha in looks
    )


def _next_look(course: Course, months: range, start: date) -> date | None:
    length = next((length for length in _LOOKS if length > len(months)), None)
    following = shift(course.months[-1], "month", 1) if months else start
    return window_end(shift(following, "month", length - len(months) - 1), "month") if length else None


def _worsening(before: Pooled, after: Pooled) -> Change | None:
    """Whether the gap is now over a limit, and measurably wider than it was, or measurably against the other group."""
    if after.looks_within or not after.found.assessable.item():
        return None
    low, high = after.interval(_WORSE_ALPHA)
    if before.gap * after.gap < 0 and not before.looks_within and low * high > 0:
        return Change.REVERSED
    return Change.WIDENED if abs(after.gap) - abs(before.gap) > _margin(before, after, _WORSE_ALPHA) else None


def _margin(before: Pooled, after: Pooled, alpha: float) -> float:
    return float(-stdtrit(min(before.freedom, after.freedom), alpha / 2)) * sqrt(before.variance + after.variance)
