"""The figures that a report may print, with small groups and cells already hidden by `core.suppress`."""

from dataclasses import dataclass
from datetime import date
from typing import Annotated

import polars as pl

from equita.schemas.findings.conclusion import PageGaps
from equita.schemas.hiding import Pool, Restatement
from equita.schemas.periods import Period
from equita.schemas.spec import Spec
from equita.schemas.views.causes import BreakdownGap
from equita.schemas.views.view import GroupWindowRow, Tables, View
from equita.schemas.vocabulary import CRITERIA

REGISTER = ("incidents", "incident_actions", "follow_up")  # the views that a final record freezes as they were shown


@dataclass(frozen=True)
class PeriodFigures:
    """One period's rows of every view in `views.counts` and `views.measures` but `weights`, and of `gap_breakdown`.

    Each is the published row, or that of a pool. One that rests on a withheld cell keeps its verdict and has no
    figures, with the reason `hidden_groups`.
    """

    period: Period
    tables: Tables
    pools: tuple[Pool, ...] = ()  # those of single stages, amounts or the overrides


@dataclass(frozen=True)
class TrendScore(GroupWindowRow):
    """A group's cases with a score and an outcome, in a mature window that has enough of them."""

    mean_score: Annotated[float, "Their mean score"]
    outcome_rate: Annotated[float, "Share of positives among them"]


@dataclass(frozen=True)
class TrendRate(GroupWindowRow):
    """A group's primary metric in a window with enough cases, and mature if that matters."""

    metric: Annotated[str, "The metric"]
    value: Annotated[float, "The rate; on under 1,000 cases, in whole points and with no interval"]
    ci_low: Annotated[float | None, "Lower end of its 95% interval"]
    ci_high: Annotated[float | None, "Upper end of its 95% interval"]


TREND_SCORES = View("scores", TrendScore)
TREND_RATES = View("rates", TrendRate)


@dataclass(frozen=True)
class SafeFigures:
    spec: Spec
    as_of: date
    days: tuple[date, date] | None  # the log's first and last decision
    # Selection rates are those of the period. Whatever needs outcomes comes from `outcomes`: the same object when
    # the period is mature (or no period is), else its mature months, or the latest mature period of the same length.
    decisions: PeriodFigures
    outcomes: PeriodFigures
    # The periods before those two; an attribute whose figures there would expose a small group is left out.
    previous_decisions: PeriodFigures | None
    previous_outcomes: PeriodFigures | None
    # gaps, model_versions and the TREND_ views for the last windows up to as-of: rounded, with no counts.
    trend: Tables
    # window_start, state: every window of the trend, as mature, immature (closed, outcomes still due), open or empty.
    trend_windows: pl.DataFrame
    # The views that cover the whole log: alerts and incidents, remedies, loads, rows left out and warnings.
    # Rows on a hidden group are left out; its alerts stay, with their evidence NULL.
    whole_log: Tables
    pools: tuple[Pool, ...]
    gaps: PageGaps
    pockets: tuple[BreakdownGap, ...]  # in the period alone; with no figures where one rests on a withheld cell
    # By attribute, the groups that had many cases in the period before and have none in this one.
    vanished: dict[str, tuple[str, ...]]
    # Cases in the whole log by (attribute, group_name), under the names that `whole_log` shows.
    group_cases: dict[tuple[str, str], int]
    restatements: tuple[Restatement, ...]
    signed_register: Tables | None  # the views of `REGISTER` in the last final report, if its record has them
    tables: Tables  # the tables of the JSON and of the PDF's attachments, by name

    def of_metric(self, metric: str) -> PeriodFigures:
        """The period that it is judged on."""
        return self.outcomes if self.spec.metric(metric).needs_outcomes else self.decisions

    def of_criterion(self, criterion: str) -> PeriodFigures:
        return self.outcomes if CRITERIA[criterion].needs_outcomes else self.decisions

    def before(self, figures: PeriodFigures) -> PeriodFigures | None:
        return self.previous_decisions if figures is self.decisions else self.previous_outcomes

    @property
    def all_pools(self) -> tuple[Pool, ...]:
        """`pools`, and those of a single metric or finding."""
        return tuple(dict.fromkeys((*self.pools, *self.decisions.pools, *self.outcomes.pools, *self.gaps.pools)))
