"""Choose, rank and compute what a report states, from figures whose small groups are already hidden."""

from equita.pipeline.core.findings.alerts import find_alerts
from equita.pipeline.core.findings.board import find_board
from equita.pipeline.core.findings.cautions import find_cautions
from equita.pipeline.core.findings.choice import find_choice
from equita.pipeline.core.findings.counts import find_counts
from equita.pipeline.core.findings.follow_up import find_follow_up
from equita.pipeline.core.findings.groups import find_groups, find_like_cases, find_pockets
from equita.pipeline.core.findings.individual import find_individual
from equita.pipeline.core.findings.lottery import find_lottery
from equita.pipeline.core.findings.outcome import find_outcome
from equita.pipeline.core.findings.provenance import (
    find_data_warnings,
    find_left_out,
    find_loads,
    find_matches,
)
from equita.pipeline.core.findings.ranked import headline_verdicts, rank_findings
from equita.pipeline.core.findings.remedies import find_remedies
from equita.pipeline.core.findings.summary import find_summary
from equita.pipeline.core.findings.trend import find_trend
from equita.pipeline.core.findings.watched import find_watched
from equita.schemas.findings import Findings
from equita.schemas.findings.conclusion import Conclusion
from equita.schemas.findings.monitoring import AlertsSection
from equita.schemas.safe_figures import SafeFigures


def find_conclusion(data: SafeFigures, alerts: AlertsSection | None = None) -> Conclusion:
    alerts = alerts or find_alerts(data)
    findings, verdicts = rank_findings(data, alerts), headline_verdicts(data)
    until = min(filter(None, (entry.incident.accepted_until for entry in alerts.incidents)), default=None)
    return Conclusion(data.decisions.period, findings, find_cautions(data, findings, verdicts, alerts), verdicts, until)


def find_all(data: SafeFigures) -> Findings:
    """Every section's findings. The annex follows the attribute that is worst on the chosen criterion."""
    alerts, summary, lottery = find_alerts(data), find_summary(data), find_lottery(data)
    conclusion = find_conclusion(data, alerts)
    remedies, followed = find_remedies(data, summary.verdicts, conclusion.findings), find_follow_up(data)
    return Findings(
        conclusion=conclusion,
        board=find_board(data, conclusion, summary, alerts, remedies, lottery, followed),
        follow_up=followed,
        summary=summary,
        choice=find_choice(data, summary),
        groups=find_groups(data),
        like_cases=find_like_cases(data),
        watched=find_watched(data),
        alerts=alerts,
        trend=find_trend(data, summary.lead.attribute, alerts.open),
        outcome=find_outcome(data, summary.lead),
        remedies=remedies,
        lottery=lottery,
        individual=find_individual(data),
        loads=find_loads(data),
        counts=find_counts(data, summary.lead.attribute),
        pockets=find_pockets(data),
        left_out=find_left_out(data),
        matches=find_matches(data),
        data_warnings=find_data_warnings(data),
    )
