"""Find faults of the log itself: a jump common to all groups, a group that vanishes, and an empty window."""

from collections.abc import Iterator
from datetime import date, timedelta

import numpy as np
from scipy.special import rel_entr

from equita.pipeline.core.measure.count_arrays import fraction
from equita.pipeline.core.measure.intervals import Floats, Integers
from equita.pipeline.core.monitor.candidates import AlertCandidate, Restarts, alert_key, direction_of, earliest
from equita.pipeline.core.monitor.drift import outcome_metrics
from equita.pipeline.core.monitor.gap_series import log_odds, trailing_sum
from equita.pipeline.core.monitor.history import History
from equita.pipeline.core.monitor.series import SELECTION
from equita.schemas.alerts import VOLUME, Direction, Kind
from equita.schemas.periods import window_end, window_starts
from equita.schemas.spec import Spec
from equita.schemas.vocabulary import METRICS

_MIN_JUMP = 0.5  # in log-odds, or in log volume
_DEVIATIONS = 4
_DEVIATIONS_OF_A_DAY = 4.75  # thirty days then give as few false jumps as one month
_EARLIER_WINDOWS = (6, 12)  # the fewest and the most
_EARLIER_DAYS = (14, 28)  # whole weeks, so that a quiet weekend is no surprise
_MAX_UNMOVED = 0.1  # share of the cases in groups that stayed put, for a jump to be common to all
_SATURDAY = 5
_EARLIER_WITH_GROUP = (3, 12)
_LARGE_SHARE = 0.02  # of the cases
_LARGE_CASES = 20  # to be expected, at the least, while the group is absent
_VANISHED = 0.1  # of those expected


def find_jumps(histories: list[History]) -> Iterator[AlertCandidate]:
    """Yield each figure's first jump. Rates are also tested in blocks: a day or a week may hold too few cases."""
    spec, in_blocks = histories[0].spec, [] if histories[0].is_coarse else [[own.in_blocks() for own in histories]]
    rates = [SELECTION, *outcome_metrics(spec)[:1]] if spec.has_decision else []
    for name in (VOLUME, *(metric.name for metric in rates)):
        found = [_first_jump(histories, name, spec.every == "day")]
        found += [_first_jump(blocks, name, False) for blocks in in_blocks if name != VOLUME]
        if jumps := list(filter(None, found)):
            yield earliest(jumps)


def _first_jump(histories: list[History], name: str, by_day: bool) -> AlertCandidate | None:
    calendar, (min_earlier, max_earlier) = histories[0].calendar, _EARLIER_DAYS if by_day else _EARLIER_WINDOWS
    deviations = _DEVIATIONS_OF_A_DAY if by_day else _DEVIATIONS
    restart = histories[0].restarts.get(alert_key(Kind.DATA_QUALITY, about=name))
    usable = calendar.usable(name not in (VOLUME, SELECTION.name), restart)
    by_group = [_fraction(history, name) for history in histories]
    k, n = (part.sum(0) for part in by_group[0])
    value, variance = _on_log_scale(name, k, n)
    windows = np.flatnonzero(usable & np.isfinite(variance) & (n > 0))
    jumps = []
    for position, window in enumerate(windows[min_earlier:], min_earlier):
        earlier = windows[max(position - max_earlier, 0) : position]
        jump = value[window] - value[earlier].mean()
        if abs(jump) <= _MIN_JUMP:
            continue
        sampling = max(variance[earlier].mean(), variance[window])
        if name != VOLUME:  # near 0% and 100% the variance of log-odds is far too wide
            sampling = min(sampling, jump**2 / max(_deviance(k, n, earlier, window), 1e-9))
        noise = max(value[earlier].var(ddof=1), sampling)
        if abs(jump) > deviations * np.sqrt(noise) and all(
            _common_to_all(name, *p, earlier, window, jump) for p in by_group
        ):
            jumps.append((window, earlier, jump))
    if not jumps:
        return None
    window, earlier, jump = jumps[0]
    per = np.ones_like(n) if name == VOLUME else n
    return AlertCandidate(
        Kind.DATA_QUALITY,
        raised_in=calendar.name(window),
        last_seen_in=calendar.name(jumps[-1][0]),
        metric=name,
        direction=direction_of(jump),
        started_in=calendar.start(window),
        value_before=float(k[earlier].sum() / per[earlier].sum()),
        value_after=float(k[window] / per[window]),
    )


def find_vanished_groups(histories: list[History]) -> Iterator[AlertCandidate]:
    """Yield each large group's first window with almost no case, unless it went with a group of a crossed attribute."""
    gone: set[tuple[str, date | None]] = set()
    for history in histories:  # plain attributes come first
        attribute, n = history.attribute, history.cells["n"]
        parts = set(history.spec.groupings[attribute]) - {attribute}
        for group in np.flatnonzero((n >= np.maximum(_LARGE_SHARE * n.sum(0), 1)).any(1)).tolist():
            if (found := _vanished(history, group, None)) and not parts:
                gone.add((attribute, found.raised_in))
            if restart := history.restarts.get(alert_key(Kind.DATA_QUALITY, attribute, history.groups[group], VOLUME)):
                found = _vanished(history, group, restart)
            if found and not any((part, found.raised_in) in gone for part in parts):
                yield found


def _vanished(history: History, group: int, restart: date | None) -> AlertCandidate | None:
    """Compare the group's cases with the fewest that its earlier windows, and the other groups, lead one to expect.

    Where a window holds too few, those since the group was last seen are added up.
    """
    calendar, everyone = history.calendar, history.cells["n"].sum(0)
    windows = np.flatnonzero(calendar.usable(False, restart) & (everyone > 0))
    own, others = history.cells["n"][group, windows], (everyone - history.cells["n"][group])[windows]
    min_earlier, max_earlier = _EARLIER_DAYS if history.spec.every == "day" else _EARLIER_WITH_GROUP
    before = trailing_sum(own, np.arange(len(own)), max_earlier) / np.clip(np.arange(len(own)), 1, max_earlier)
    low = own <= _VANISHED * before
    for first in np.flatnonzero(low[min_earlier:] & ~low[min_earlier - 1 : -1]) + min_earlier:
        earlier = slice(max(first - max_earlier, 0), first)
        if own[earlier].sum() < _LARGE_SHARE * (own + others)[earlier].sum():
            continue
        # Few cases are no surprise where the others have few too, or where the group has had few before.
        odds = np.divide(own, others, out=np.full_like(own, np.inf), where=others > 0)[earlier].min()
        expected = np.minimum(own[earlier].min(), odds * np.maximum(others[first:], 1e-9))
        absent = np.logical_and.accumulate(own[first:] <= _VANISHED * own[earlier].mean())
        sure = absent & (expected.cumsum() >= _LARGE_CASES) & (own[first:].cumsum() <= _VANISHED * expected.cumsum())
        if sure.any():
            return AlertCandidate(
                Kind.DATA_QUALITY,
                raised_in=calendar.name(windows[first + sure.argmax()]),
                last_seen_in=calendar.name(windows[first + absent.sum() - 1]),
                attribute=history.attribute,
                group_name=history.groups[group],
                metric=VOLUME,
                direction=Direction.DOWN,
                started_in=calendar.start(windows[first]),
                value_before=float(own[earlier].mean()),
                value_after=float(own[first + sure.argmax()]),
            )
    return None


def _deviance(k: Floats, n: Floats, earlier: Integers, window: int) -> float:
    """Return the likelihood-ratio statistic, a squared z, for the window's rate against the earlier ones'."""
    observed = np.array([[k[part].sum(), (n - k)[part].sum()] for part in (earlier, [window])])
    return 2 * float(rel_entr(observed, np.outer(observed.sum(1), observed.sum(0)) / observed.sum()).sum())


def _fraction(history: History, name: str) -> tuple[Floats, Floats]:
    return (history.cells["n"], history.cells["n"]) if name == VOLUME else fraction(METRICS[name], history.cells)


def _on_log_scale(name: str, k: Floats, n: Floats) -> tuple[Floats, Floats]:
    return (np.log(n + 0.5), 1 / (n + 0.5)) if name == VOLUME else log_odds(k, n)


def _common_to_all(name: str, k: Floats, n: Floats, earlier: Integers, window: int, jump: float) -> bool:
    """Whether the groups that measurably made under a quarter of the jump hold few of the cases."""
    before, _ = _on_log_scale(name, k[:, earlier].mean(1), n[:, earlier].mean(1))
    after, variance = _on_log_scale(name, k[:, window], n[:, window])
    unmoved = np.sign(jump) * (after - before) + 2 * np.sqrt(variance) < abs(jump) / 4
    return bool(n[unmoved][:, earlier].sum() <= _MAX_UNMOVED * n[:, earlier].sum())


def find_empty_windows(filled: set[date], spec: Spec, as_of: date, restarts: Restarts) -> Iterator[AlertCandidate]:
    """Yield one alert for the closed windows with no decision. `filled` holds the starts of the others."""
    every, restart = spec.every, restarts.get(alert_key(Kind.NO_DATA), date.min)

    def day_off(day: date) -> bool:
        worked = any(day - timedelta(weeks=weeks) in filled for weeks in range(1, 5))
        return every == "day" and day.weekday() >= _SATURDAY and not worked

    empty = [
        start
        for start in window_starts(min(filled), as_of, every)
        if start not in filled and restart < window_end(start, every) <= as_of and not day_off(start)
    ]
    if empty:
        yield AlertCandidate(Kind.NO_DATA, raised_in=empty[0], last_seen_in=empty[-1], started_in=empty[0])
