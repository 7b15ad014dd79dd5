"""Compute every published view from the store (count, measure, monitor, conclude), and publish them."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from importlib.metadata import version
from typing import Any

import polars as pl

from equita.pipeline.core.measure import measure
from equita.pipeline.core.measure.gaps import gap_breakdown
from equita.pipeline.core.monitor.loops.loop_risk import loop_risk
from equita.pipeline.progress import task, warn
from equita.pipeline.runner.concluding import Concluded, concluded
from equita.pipeline.runner.publish import current_run, publishing, read_published
from equita.pipeline.runner.unmatched import unmatched_groups
from equita.pipeline.store import Store, count_store, loading_views
from equita.pipeline.store.register.alert_register import update_register
from equita.pipeline.store.register.remedy_results import remedy_tables
from equita.pipeline.store.views.data_quality_views import data_quality_views, standing_checks
from equita.reports.english.loop_risk import loop_risk_view
from equita.schemas.counts import OPTIONAL
from equita.schemas.doubts import doubts_view
from equita.schemas.periods import Period
from equita.schemas.projections import as_published
from equita.schemas.settings import Settings
from equita.schemas.views.runs import RUNS
from equita.schemas.views.view import Tables


@dataclass
class Stopwatch:
    """When a run started, and the seconds that each of its stages took."""

    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[name] = round(time.perf_counter() - start, 3)


def refresh(
    store: Store,
    settings: Settings,
    as_of: date | None = None,
    stopwatch: Stopwatch | None = None,
    period: Period | None = None,
) -> Concluded:
    """Publish the figures of what the store now holds, and record the run. With no `as_of`, that of the last run."""
    as_of = as_of or store.value("SELECT arg_max(as_of, id) FROM runs") or settings.today()
    stopwatch = stopwatch or Stopwatch()
    figures = _figures(store, settings, as_of, stopwatch)
    with publishing(settings, figures) as finish:
        with stopwatch.stage("conclude"):
            result = concluded(store, figures, settings, period)
        with task("Publishing"), store.transaction():  # a run that could not publish is not recorded
            store.relation(figures[RUNS.name].tail(1)).insert_into("runs")
            finish(result.tables)
    return result


def compute(
    store: Store, settings: Settings, as_of: date, stopwatch: Stopwatch, period: Period | None = None
) -> Concluded:
    """Update the alert register and return every published view. `runs` ends with this run, not yet recorded."""
    figures = _figures(store, settings, as_of, stopwatch)
    with stopwatch.stage("conclude"):
        return concluded(store, figures, settings, period)


def _figures(store: Store, settings: Settings, as_of: date, stopwatch: Stopwatch) -> Tables:
    """All the views but those of the register and the conclusion."""
    with task("Counting"), stopwatch.stage("count"):
        counted = count_store(store, settings, as_of)
        counts, monitor_counts, breakdown = counted.counts, counted.monitor_counts, counted.breakdown
        checks = standing_checks(store, settings, counts, as_of, breakdown.counts)
        counts = replace(counts, doubts=doubts_view(checks.doubts))
    for message in unmatched_groups(counts, settings):
        warn(message)
    with task("Measuring"), stopwatch.stage("measure"), ThreadPoolExecutor(1) as worker:
        by_level = worker.submit(gap_breakdown, breakdown.counts, breakdown.sums, counts, settings.spec)
        figures = measure(counts, settings.spec) | {"gap_breakdown": by_level.result()}
        figures |= {"breakdown_counts": breakdown.counts, "breakdown_sums": breakdown.sums}
    with task("Monitoring"), stopwatch.stage("monitor"):
        if as_of <= settings.today():
            update_register(store, monitor_counts if settings.log.time else counts, breakdown, settings, as_of)
        else:
            warn(f"--as-of {as_of} is in the future: outcomes count as mature early, and alerts are left as they were.")
        figures |= loop_risk_view(loop_risk(monitor_counts, settings.spec, min(as_of, settings.today() - timedelta(1))))
    unused = {view.name: view.frame() for view in OPTIONAL.values()}
    tables = unused | counts.tables | figures | loading_views(store, settings, as_of)
    tables |= data_quality_views(store, settings, counts, as_of, checks)
    tables |= remedy_tables(store, settings)
    return as_published(tables, settings.spec) | {RUNS.name: _runs_with_this_one(store, settings, as_of, stopwatch)}


def _runs_with_this_one(store: Store, settings: Settings, as_of: date, stopwatch: Stopwatch) -> pl.DataFrame:
    earlier = store.frame("FROM runs ORDER BY id").to_dicts()
    run = {
        "id": earlier[-1]["id"] + 1 if earlier else 1,
        "started_at": stopwatch.started_at.replace(tzinfo=None),
        "as_of": as_of,
        "version": version("equita"),
        "settings_sha256": settings.sha256,
        "figures_sha256": settings.figures_sha256,
        **{f"{stage}_seconds": stopwatch.seconds.get(stage, 0) for stage in ("load", "count", "measure", "monitor")},
    }
    return RUNS.frame([*earlier, run])


def last_run(settings: Settings) -> dict[str, Any]:
    return current_run(read_published(settings, "runs")["runs"], settings)
