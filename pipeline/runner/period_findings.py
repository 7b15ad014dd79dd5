"""A period's ranked findings and verdicts, as its report would state them, without writing one."""

from typing import NamedTuple

from equita.pipeline.core.findings.alerts import find_alerts
from equita.pipeline.core.findings.ranked import rank_findings
from equita.pipeline.core.findings.whole_decision import chosen_verdicts
from equita.pipeline.core.suppress import suppress
from equita.pipeline.runner.publish import current_run
from equita.schemas.findings.common import CriterionResult
from equita.schemas.findings.ranked import Finding
from equita.schemas.periods import Period
from equita.schemas.settings import Settings
from equita.schemas.views.view import Tables


class PeriodFindings(NamedTuple):
    period: Period
    ranked: tuple[Finding, ...]  # with no trend
    verdicts: tuple[CriterionResult, ...]  # the chosen criterion's, by attribute


def period_findings(settings: Settings, published: Tables, period: Period | None) -> PeriodFindings:
    """Small groups are hidden. With no `period`, the one that a report would cover."""
    spec, as_of = settings.spec, current_run(published["runs"], settings)["as_of"]
    data = suppress(published, spec, period, as_of, signed=None, history=False)
    return PeriodFindings(data.decisions.period, rank_findings(data, find_alerts(data)), chosen_verdicts(data))
