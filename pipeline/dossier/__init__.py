"""From the published metrics to the dossier that a report is made of."""

from importlib.metadata import version
from pathlib import Path

import polars as pl

from equita.pipeline.dossier.changes import changes_since
from equita.pipeline.dossier.disguise import Disguise
from equita.pipeline.dossier.figures import period_figures, previous_figures
from equita.pipeline.dossier.periods import choose_period, outcome_period, vanished_groups
from equita.pipeline.dossier.trend import trend, trend_windows
from equita.pipeline.dossier.whole_log import whole_log
from equita.pipeline.publish import current_run, read_published
from equita.pipeline.record import read_records, shown_counts_sha256
from equita.schemas.counts import Counts, rows_in_period
from equita.schemas.dossier import Dossier
from equita.schemas.errors import EquitaError
from equita.schemas.periods import Period
from equita.schemas.settings import Settings
from equita.schemas.views.view import Tables


def notes_path(settings: Settings, period: Period) -> Path:
    return settings.workspace / "reports" / period.name / "note.txt"


def compile_dossier(
    settings: Settings, period: Period | None, final: bool = False, published: Tables | None = None
) -> Dossier:
    published = published or read_published(settings)
    as_of, counts = current_run(published["runs"], settings)["as_of"], Counts.from_tables(published)
    if counts.group_counts.is_empty():
        raise EquitaError(f"there is no decision up to {as_of}, so nothing to report on. See: equita status")
    period = choose_period(period, counts.group_counts, as_of)
    mature = outcome_period(period, counts.group_counts)
    shown = [rows_in_period(counts.group_counts, each) for each in (period, mature)]
    disguise = Disguise.plan(counts, shown, settings)
    figures = {each: period_figures(each, published, disguise, settings) for each in {period, mature}}
    previous = {each: previous_figures(each, published, disguise, settings) for each in {period, mature}}
    windows = trend_windows(counts, period, as_of, settings)
    days = counts.groups.select(pl.min("first_day"), pl.max("last_day")).row(0)
    records = read_records(settings)
    return Dossier(
        settings=settings,
        version=version("equita"),
        as_of=as_of,
        days=days if settings.log.time else None,
        counts_sha256=shown_counts_sha256(figures[period], figures[mature]),
        decisions=figures[period],
        outcomes=figures[mature],
        previous_decisions=previous[period],
        previous_outcomes=previous[mature],
        trend=trend(counts, windows, disguise, settings),
        trend_windows=windows,
        whole_log=whole_log(published, disguise, settings),
        pools=tuple(disguise.pools),
        vanished=vanished_groups(period, counts.group_counts, settings),
        record=changes_since(records[-1] if records else None, published, disguise, settings, final),
        notes=_read_notes(notes_path(settings, period)),
    )


def _read_notes(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig").strip() if path.exists() else ""
    except UnicodeDecodeError:
        raise EquitaError(f"{path} is not UTF-8 text. Save it again with the encoding UTF-8.") from None
