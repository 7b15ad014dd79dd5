"""What the annex states of overrides, stages and amounts."""

from collections.abc import Mapping
from dataclasses import dataclass

from equita.schemas.findings.common import CurvesByName
from equita.schemas.safe_figures import Pool
from equita.schemas.views.whole_decision import (
    AmountGap,
    MetricVerdict,
    Override,
    OverrideCriterion,
    OverrideOutcome,
    StageGap,
)
from equita.schemas.vocabulary import WORST_FIRST, Verdict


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

    @staticmethod
    def sacrificed(tables: tuple[MetricTable, ...]) -> MetricVerdict | None:
        """The worst of an amount's verdicts on the comparison that is given up."""
        verdicts = (table.sacrificed for table in tables if table.sacrificed)
        return min(verdicts, key=lambda judged: WORST_FIRST.index(Verdict(judged.verdict)), default=None)
