"""The types of what a report states. `pipeline.core.findings` computes them; `reports` words and draws them."""

from dataclasses import dataclass

from equita.schemas.findings.beside_average import LeftOutSection, PeriodMatches, WarningsOfKind
from equita.schemas.findings.board import BoardSection
from equita.schemas.findings.choice import ChoiceSection
from equita.schemas.findings.conclusion import Conclusion
from equita.schemas.findings.follow_up import FollowUpSection
from equita.schemas.findings.groups import CountsSection, GroupsSection, MetricTable
from equita.schemas.findings.lottery import LotterySection
from equita.schemas.findings.monitoring import AlertsSection, TrendSection
from equita.schemas.findings.outcome import OutcomeSection
from equita.schemas.findings.provenance import LoadsSection
from equita.schemas.findings.ranked import Explanation
from equita.schemas.findings.remedies import IndividualSection, RemediesSection
from equita.schemas.findings.summary import SummarySection
from equita.schemas.views.causes import BreakdownGap


@dataclass(frozen=True)
class Findings:
    """One field per section. Templates find each under its name here."""

    conclusion: Conclusion
    board: BoardSection
    follow_up: FollowUpSection
    summary: SummarySection
    choice: ChoiceSection
    groups: GroupsSection
    like_cases: dict[str, list[Explanation]]
    watched: tuple[MetricTable, ...]  # by attribute, then in the order of the metrics
    alerts: AlertsSection
    trend: TrendSection
    outcome: OutcomeSection
    lottery: LotterySection
    remedies: RemediesSection
    individual: IndividualSection
    loads: LoadsSection
    counts: CountsSection
    pockets: tuple[BreakdownGap, ...]
    left_out: LeftOutSection
    matches: tuple[PeriodMatches, ...]
    data_warnings: tuple[WarningsOfKind, ...]
