"""Page one's result. Unlike the other views, these hide what page one hides, so that the two always agree."""

from dataclasses import dataclass
from datetime import date
from typing import Annotated

from equita.schemas.views.view import View


@dataclass(frozen=True)
class ConclusionRow:
    """One row, on the last run's period: the colour of page one."""

    period: Annotated[str | None, "As --period names it; NULL if it holds no decision"]
    standing: Annotated[
        str, "beyond with any finding that is not accepted; else accepted, within, inconclusive or not_assessable"
    ]
    reason: Annotated[str | None, "Why the chosen criterion's verdict is not a firmer one"]
    findings: Annotated[int, "Rows in the view findings"]
    cautions: Annotated[str | None, "The kinds of those on page one, the gravest first"]
    smallest_gap: Annotated[float | None, "If inconclusive: the least that the deciding pair's cases could have shown"]
    enough_on: Annotated[date | None, "And the day by which, at today's pace, there will be cases enough"]


@dataclass(frozen=True)
class FindingRow:
    """The gaps that page one holds to be beyond the tolerance, as in run.json, the gravest first. A small group is
    pooled, or has no figures."""

    number: Annotated[int, "Its place in the ranking, from 1"]
    rank: Annotated[int, "1 under a loop or drift alert, 2 on the chosen criterion, else 3"]
    kind: Annotated[str, "loop, drift, criterion, pocket, withdrawal, override, stage or amount"]
    topic: Annotated[str, "What is unequal: decision, pocket, withdrawal, or the metric"]
    period: Annotated[str, "The months that it rests on, as --period names them"]
    first_day: Annotated[date | None, "Their first day; NULL without log.time"]
    last_day: Annotated[date | None, "Their last day"]
    attribute: Annotated[str, "The attribute's column, or columns joined by + for an intersection"]
    group_name: Annotated[str | None, "The group that fares worse"]
    reference: Annotated[str | None, "The one that it is compared with"]
    metric: Annotated[str | None, "The metric; NULL for calibration and withdrawal"]
    criterion: Annotated[str | None, "The criterion that the gap breaks"]
    compare: Annotated[str | None, "within_segments or like_cases; or all, for an amount"]
    dimension: Annotated[str | None, "For a pocket in one level: the column or other attribute"]
    level: Annotated[str | None, "And its value"]
    value: Annotated[float | None, "The group's rate or mean; within segments, over the same mix of them"]
    reference_value: Annotated[float | None, "The reference's"]
    gap: Annotated[float | None, "The group's value minus the reference's"]
    ci_low: Annotated[float | None, "Lower end of its interval, at 5% divided by the attribute's groups less one"]
    ci_high: Annotated[float | None, "Upper end of that interval"]
    direction: Annotated[str | None, "lower or higher"]
    tolerance: Annotated[float, "A share, or in the amount's unit"]
    unit: Annotated[str | None, "The amount's; NULL for a share"]
    deciding_ratio: Annotated[float | None, "The lower rate over the higher, if only that makes it a finding"]
    cases: Annotated[float | None, "The gap times the group's denominator"]
    movement: Annotated[str | None, "Under an alert: widening, narrowing or reversed"]
    undeclared_only: Annotated[bool, "Whether the declared groups alone are not beyond"]
    declared_gap: Annotated[float | None, "Their gap, in that case"]
    incident: Annotated[int | None, "The id of its incident"]
    accepted_until: Annotated[date | None, "The last day of that incident's acceptance"]


CONCLUSION = View("conclusion", ConclusionRow)
FINDINGS = View("findings", FindingRow)

VIEWS = (CONCLUSION, FINDINGS)
