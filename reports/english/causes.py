"""Describe an alert's causes in English."""

from collections.abc import Sequence

from equita.reports.english.alerts import signed, unit_of
from equita.schemas.views.causes import AlertCause
from equita.schemas.vocabulary import Metric

_MOSTLY = 0.5
_MAX_LISTED = 5


def describe_causes(causes: Sequence[AlertCause], metric: Metric, hide_below: int) -> list[str]:
    """Sentences on where the change is, what moved and which version began with it. No small level is named."""
    if not causes:
        return []
    dimensions = list(dict.fromkeys(cause.dimension for cause in causes))
    named = sorted((cause for cause in causes if cause.named), key=lambda cause: -(cause.share_of_change or 0))
    sentences = [f"Concentrated in {_level(cause, hide_below)}{_gaps(cause, metric, hide_below)}." for cause in named]
    if len(named) > _MAX_LISTED:
        sentences[_MAX_LISTED:] = [f"Also in {len(named) - _MAX_LISTED} more levels."]
    if not named:
        sentences.append(f"No level of {', '.join(dimensions)} stands out measurably from the others.")
    mixed = max(([cause for cause in causes if cause.dimension == name] for name in dimensions), key=mix_share)
    if mix_share(mixed) >= _MOSTLY:
        sentences.append(_where_mix_moved(mixed, hide_below))
    else:
        sentences.append(
            f"The mix of {', '.join(dimensions)} does not explain most of it. No other column was looked at."
        )
    began = (cause for cause in causes if cause.began_with_change)
    return [*sentences, *(f"The model version {_level(cause, hide_below)} began with it." for cause in began)]


def mix_share(one_dimension: Sequence[AlertCause]) -> float:
    return sum(cause.mix_share or 0 for cause in one_dimension)


def _is_small(cause: AlertCause, hide_below: int) -> bool:
    """Once hidden, a small level has no name and no level has its cases."""
    return cause.level is None or (cause.cases is not None and cause.cases < hide_below)


def _level(cause: AlertCause, hide_below: int) -> str:
    return f"{cause.dimension} = {'(too few cases to name)' if _is_small(cause, hide_below) else cause.level}"


def _gaps(cause: AlertCause, metric: Metric, hide_below: int) -> str:
    if _is_small(cause, hide_below) or cause.gap_after is None:
        return ""
    moved = "is" if cause.gap_before is None else f"went from {signed(cause.gap_before, metric)} to"
    return f", where the gap {moved} {signed(cause.gap_after, metric)}{unit_of(metric)}"


def _where_mix_moved(causes: Sequence[AlertCause], hide_below: int) -> str:
    """Name the level whose growth did most, which need not be the one that grew most."""
    shifts = {
        cause: ((cause.weight_after or 0) - (cause.reference_weight_after or 0))
        - ((cause.weight_before or 0) - (cause.reference_weight_before or 0))
        for cause in causes
    }
    # A level's mix_share is about its shift times its rate. What moves the gap is how far that rate is from the usual.
    squares = sum(shift**2 for shift in shifts.values()) or 1
    usual = sum((cause.mix_share or 0) * shift for cause, shift in shifts.items()) / squares
    most = max(causes, key=lambda cause: (shifts[cause] > 0, (cause.mix_share or 0) - usual * shifts[cause]))
    where = "shifted, against the reference's, towards" if most.weight_before is not None else "fall more often in"
    return f"It is mostly mix: the group's cases {where} {_level(most, hide_below)}."
