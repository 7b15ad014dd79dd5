"""`Doubt`: what a standing warning about the data leaves in doubt. No verdict that it covers is firm."""

from dataclasses import dataclass
from datetime import date


@dataclass(frozen=True)
class Doubt:
    kind: str  # the warning's
    metrics: tuple[str, ...] = ()  # as published: `ppv`, `amount:tasso`, `stage:cv`. Empty for all
    attribute: str | None = None  # with its intersections. None for all
    setting: str | None = None  # the one that settles it; None if the file must be mended
    since: date | None = None  # it covers only the periods that reach this day
    only_within: bool = False  # it leaves `beyond` as it is
