"""The words of the errors for which the core gives only the facts. Each names the cause and the remedy."""

from collections.abc import Sequence
from datetime import date

from equita.schemas.errors import EquitaError, UsageError
from equita.schemas.periods import Period

_GROUPS_LISTED = 20


def too_many_cells(attribute: str | None, limit: int) -> UsageError:
    return UsageError(
        f"{attribute or 'log.model_version'} splits the log into more than {limit:,} cells, which is the "
        "limit. Choose a longer windows.every, or fewer groups, segments or policy.intersections."
    )


def too_many_windows(first: date, last: date, windows: int, every: str, limit: int) -> UsageError:
    return UsageError(
        f"The decisions from {first} to {last} fill {windows:,} windows of a {every}, and the limit is "
        f"{limit:,}. Choose a longer windows.every, or check that log.time is the date of the decision."
    )


def too_many_groups(intersection: str, groups: int, limit: int) -> UsageError:
    return UsageError(
        f"The intersection {intersection} has {groups:,} groups, and the limit is {limit:,}. "
        "Cross fewer or coarser attributes in policy.intersections."
    )


def too_many_group_windows(attribute: str, groups: int, limit: int) -> UsageError:
    return UsageError(
        f"The {groups:,} groups of {attribute} fill more than {limit:,} windows between them, "
        "which is the limit. Choose a longer windows.every, or fewer groups."
    )


def too_many_figures(largest_dimension: str, limit: int) -> UsageError:
    return UsageError(
        f"The groups, levels, windows and metrics make more than {limit:,} figures, which is the limit. Most are of "
        f"{largest_dimension}: give it fewer values, or leave it out. Or choose fewer groups or policy.intersections."
    )


def unknown_reference(attribute: str, spelling: str, groups: Sequence[str]) -> UsageError:
    listed = ", ".join(groups[:_GROUPS_LISTED]) + (", …" if len(groups) > _GROUPS_LISTED else "")
    return UsageError(
        f'attributes.{attribute}.reference = "{spelling}" is not a group of the log. Choose one of: {listed}.'
    )


def factor_follows_decision(factor: str, blank_after_yes: bool) -> UsageError:
    return UsageError(
        f"policy.adjust_for: {factor!r} is blank just where the answer is {'yes' if blank_after_yes else 'no'}, "
        "so it follows from the decision and would explain any gap. Remove it."
    )


def no_decisions(as_of: date) -> EquitaError:
    return EquitaError(f"there is no decision up to {as_of}, so nothing to report on. See: equita status")


def empty_period(asked: Period, newest_first: Sequence[Period], as_of: date) -> UsageError:
    if not newest_first:
        return UsageError(f"--period {asked.name} needs dated decisions. Set log.time, or use --period all.")
    return UsageError(
        f"--period {asked.name} holds no decision up to {as_of}. "
        f"Choose one from {newest_first[-1].name} to {newest_first[0].name}, or all."
    )
