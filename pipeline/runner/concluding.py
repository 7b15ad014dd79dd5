"""Draw a period's conclusion from the published views, as its report would, and keep the incidents in step with it."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from typing import NamedTuple

from equita.pipeline.core.conclude import Judged, conclude
from equita.pipeline.core.findings import find_conclusion
from equita.pipeline.core.follow_up import Courses, follow_up, widened_since_accepted
from equita.pipeline.core.suppress import suppress, with_register
from equita.pipeline.core.suppress.signed_period import SignedPeriod, signed_periods
from equita.pipeline.progress import warn
from equita.pipeline.runner.final_record import FinalRecord, read_records, tables_from_json
from equita.pipeline.store import Store
from equita.pipeline.store.register.findings import record_findings
from equita.pipeline.store.register.renewals import end_acceptances, mark_resolved
from equita.pipeline.store.views.alert_views import monitoring_views
from equita.reports.english import with_words
from equita.schemas.errors import EquitaError, UsageError
from equita.schemas.findings.conclusion import Conclusion, conclusion_views
from equita.schemas.follow_up import Change
from equita.schemas.periods import Period
from equita.schemas.projections import as_counted, as_published
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.settings import Settings
from equita.schemas.spec import Spec
from equita.schemas.views.causes import INCIDENTS
from equita.schemas.views.conclusion import CONCLUSION, FINDINGS
from equita.schemas.views.follow_up import FOLLOW_UP
from equita.schemas.views.view import Tables
from equita.schemas.vocabulary import Reason, Verdict


class Concluded(NamedTuple):
    tables: Tables  # with the register's views, `follow_up`, `conclusion` and `findings`
    data: SafeFigures | None = None  # with no trend and no earlier period; None if the period holds no decision
    conclusion: Conclusion | None = None
    obstacle: str | None = None  # why not, if other periods hold some


def signed_so_far(records: Sequence[FinalRecord], published: Tables, spec: Spec) -> list[SignedPeriod]:
    """The periods of the final reports, as the last record has them."""
    if not records:
        return []
    last = records[-1]
    return signed_periods(tables_from_json(last.signed), as_counted(published, spec), spec, last.as_of, last.altered)


def judged_and_shown(
    published: Tables,
    spec: Spec,
    period: Period | None,
    as_of: date,
    signed: Sequence[SignedPeriod],
    for_report: bool = False,
) -> tuple[Judged, SafeFigures]:
    """The one way from the views to what may be told of a period, by a report or by a run and its notices."""
    not_again = [own.period for own in signed if own.decisions_changed_by_few]
    judged = conclude(published, spec, period, as_of, with_tippings=for_report, not_again=not_again)
    return judged, suppress(judged, signed, history=for_report)


def concluded(store: Store, tables: Tables, settings: Settings, period: Period | None) -> Concluded:
    """With no `period`, the one that a report would cover. A run that the monitor left out changes no incident."""
    as_of = tables["runs"].sort("id")["as_of"][-1]
    is_current = as_of == store.value("SELECT as_of FROM monitor_state")
    courses = Courses(as_counted(tables, settings.spec), settings.spec, as_of)
    tables = tables | _followed(store, settings, courses, as_of if is_current else None)
    empty = {
        CONCLUSION.name: CONCLUSION.frame(
            [{"standing": Verdict.NOT_ASSESSABLE, "reason": Reason.NO_CASES, "findings": 0}]
        ),
        FINDINGS.name: FINDINGS.frame(),
    }
    if tables["group_counts"].is_empty():
        return Concluded(tables | empty)
    signed = _signed_in_workspace(settings, tables) if store.path else []
    try:
        judged, data = judged_and_shown(tables, settings.spec, period, as_of, signed)
    except UsageError as error:  # a period with no decision fails only a run that must report on it
        return Concluded(tables | empty, obstacle=str(error))
    conclusion = find_conclusion(data)
    if is_current and conclusion.findings:
        record_findings(store, conclusion.findings, judged.gaps.by_key, settings.today())
        register = _followed(store, settings, courses, as_of)
        is_placed = all(each.incident for finding in conclusion.findings for each in (finding, *finding.related))
        if not register[FOLLOW_UP.name].equals(tables[FOLLOW_UP.name]):  # it says where spans are cut
            _, data = judged_and_shown(tables | register, settings.spec, period, as_of, signed)
            conclusion = find_conclusion(data)
        elif not (is_placed and register[INCIDENTS.name].equals(tables[INCIDENTS.name])):
            data = with_register(data, replace(judged, tables=judged.tables | register))
            conclusion = find_conclusion(data)
        tables |= register
    return Concluded(tables | conclusion_views(conclusion), data, conclusion)


def concluded_again(store: Store, published: Tables, settings: Settings) -> Tables:
    """The views, concluded anew on the same period; or only the register's, if the settings have changed since."""
    if published["runs"].sort("id")["figures_sha256"][-1] != settings.figures_sha256:
        return published | _register(store, settings)
    period = published[CONCLUSION.name]["period"].item()
    return concluded(store, published, settings, period and Period.parse(period)).tables


def _signed_in_workspace(settings: Settings, tables: Tables) -> list[SignedPeriod]:
    """A record that cannot be read stops no run or erasure. Any month may then have been signed, and changed since."""
    try:
        return signed_so_far(read_records(settings), tables, settings.spec)
    except EquitaError as error:
        warn(str(error))
        counted = as_counted(tables, settings.spec)
        return [SignedPeriod(Period(), counted, None, counted, settings.spec, was_altered=True)]


def _register(store: Store, settings: Settings) -> Tables:
    return as_published(with_words(monitoring_views(store, settings), settings.spec), settings.spec)


def _followed(store: Store, settings: Settings, courses: Courses, as_of: date | None) -> Tables:
    """The register's views and `follow_up`. Given `as_of`, acceptances end and gaps are marked resolved first."""
    register = _register(store, settings)
    results = follow_up(register, courses)
    if as_of and register[INCIDENTS.name].height:
        ended = end_acceptances(store, as_of, set(widened_since_accepted(register, courses)))
        if mark_resolved(store, set(results.filter(result=Change.RESOLVED.value)["incident"])) or ended:
            register = _register(store, settings)
    return register | {FOLLOW_UP.name: results}
