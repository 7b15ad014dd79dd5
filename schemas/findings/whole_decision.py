"""What the annex states of overrides, stages and amounts."""

from collections.abc import Mapping
from dataclasses import dataclass

from equita.schemas.findings.common import CurvesByName
from equita.schemas.hiding import Pool
from equita.schemas.views.whole_decision import (
    AmountGap,
    MetricVerdict,
    Override,
    OverrideCriterion,
    OverrideOutcome,
    StageGap,
)


@dataclass(frozen=True)
class MetricTable:
    """One stage, one amount or the overrides, by the groups of one attribute."""

    attribute: str
    metric: str
    subject: str  # the column of the stage or the amount
    judged: MetricVerdict  # on the chosen comparison
    sacrificed: MetricVerdict | None  # an amount's other comparison, in a log with segments
    rows: tuple[Override | StageGap | AmountGap, ...]
    total: int  # of the rows, before the table is cut
    pools: tuple[Pool, ...]  # of this metric alone
    trend: CurvesByName


@dataclass(frozen=True)
class WholeDecisionSection:
    """Each part is empty for a log that lacks it."""

    overrides: tuple[MetricTable, ...]
    criteria: tuple[
        tuple[OverrideCriterion, OverrideCriterion], ...
    ]  # each one's verdict on the model, then in the end
    outcomes: Mapping[tuple[str, str], Mapping[str, OverrideOutcome]]  # by attribute and group, then by handling
    stages: Mapping[str, tuple[MetricTable, ...]]  # by attribute, in the order of the stages
    apart: Mapping[str, frozenset[str]]  # the groups whose share of yes differs measurably from the reference's
    amounts: Mapping[str, tuple[MetricTable, ...]]  # by amount, the worst verdict first

    @property
    def has_extreme_values(self) -> bool:
        rows = (row for tables in self.amounts.values() for table in tables for row in table.rows)
        return any(isinstance(row, AmountGap) and row.extreme_values for row in rows)
