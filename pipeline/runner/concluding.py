"""Draw a period's conclusion from the published views, as its report would, and publish it too."""

from typing import NamedTuple

from equita.pipeline.core.conclude import conclude
from equita.pipeline.core.findings import find_conclusion
from equita.pipeline.core.suppress import suppress
from equita.schemas.errors import UsageError
from equita.schemas.findings.conclusion import Conclusion, conclusion_views
from equita.schemas.periods import Period
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.settings import Settings
from equita.schemas.views.conclusion import CONCLUSION, FINDINGS
from equita.schemas.views.view import Tables
from equita.schemas.vocabulary import Reason, Verdict


class Concluded(NamedTuple):
    tables: Tables  # with the views `conclusion` and `findings`
    data: SafeFigures | None = None  # with no trend and no earlier period; None if the period holds no decision
    conclusion: Conclusion | None = None
    obstacle: str | None = None  # why not, if other periods hold some


def concluded(tables: Tables, settings: Settings, period: Period | None) -> Concluded:
    """With no `period`, the one that a report would cover."""
    empty = {
        CONCLUSION.name: CONCLUSION.frame(
            [{"standing": Verdict.NOT_ASSESSABLE, "reason": Reason.NO_CASES, "findings": 0}]
        ),
        FINDINGS.name: FINDINGS.frame(),
    }
    if tables["group_counts"].is_empty():
        return Concluded(tables | empty)
    try:
        judged = conclude(tables, settings.spec, period, tables["runs"].sort("id")["as_of"][-1], with_tippings=False)
    except UsageError as error:  # a period with no decision fails only a run that must report on it
        return Concluded(tables | empty, obstacle=str(error))
    data = suppress(judged, history=False)
    conclusion = find_conclusion(data)
    return Concluded(tables | conclusion_views(conclusion), data, conclusion)


def concluded_again(published: Tables, settings: Settings) -> Tables:
    """The views, concluded anew on the same period, unless the settings have changed since they were published."""
    if published["runs"].sort("id")["figures_sha256"][-1] != settings.figures_sha256:
        return published
    period = published[CONCLUSION.name]["period"].item()
    return concluded(published, settings, period and Period.parse(period)).tables
