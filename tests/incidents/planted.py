"""Test helpers: a counted log with a planted fault, and two ways to monitor it without publishing."""

from datetime import date
from itertools import product

import numpy as np
import polars as pl
from store.nightly import expire

from equita.pipeline.core.count.breakdown import Breakdown
from equita.pipeline.core.measure.gaps import gap_breakdown
from equita.pipeline.store import count_store, load_files, open_store
from equita.pipeline.store.register.alert_register import update_register
from equita.pipeline.store.views.alert_views import monitoring_views
from equita.reports.english import with_words
from equita.schemas.counts import Counts
from equita.schemas.periods import shift, window_end
from equita.schemas.views import counts as views
from equita.schemas.views.causes import BREAKDOWN_COUNTS

START = 12
CHANNELS = ("web", "filiale", "agente")
REFERENCES = ("M", "Nord", "M+Nord")
BY_SEX = {"attributes": {"sesso": {"reference": "M"}}, "policy": {}}
SETTINGS = {
    "log": {"time": "data", "count": "n", "model_version": "versione", "breakdown": ["canale"]},
    "attributes": {"sesso": {"reference": "M"}, "area": {"reference": "Nord"}},
    "policy": {"intersections": [["sesso", "area"]]},
}


def month(number):
    return shift(date(2023, 1, 1), "month", number)


def planted(fall, months=range(18), cases=lambda *cell: 400, release=START):
    """`fall(month, sesso, area, canale)` is what the rate of 60% loses. Version v2 starts in the month `release`."""
    rows = []
    for number in months:
        rng = np.random.default_rng(number)
        for cell in product([number], "FM", ("Nord", "Sud"), CHANNELS):
            yes = int(rng.binomial(n := cases(*cell), 0.6 - fall(*cell)))
            case = (month(number), *cell[1:], "v2" if number >= release else "v1")
            rows += [(*case, 1, yes), (*case, 0, n - yes)]
    return pl.DataFrame(rows, ["data", "sesso", "area", "canale", "versione", "delibera", "n"], orient="row")


def women_online(number, sex, area, channel):
    return 0.3 * (number >= START and sex == "F" and channel == "web")


def prepare(audit, log, /, **tables):
    audit.write(log)
    audit.configure(**SETTINGS | tables)


def last_day(number):
    return window_end(month(number), "month")


def night(audit, number=17):
    """The monitoring and breakdown views, after a run at the end of this month."""
    settings, as_of = audit.settings, last_day(number)
    with open_store(settings) as store:
        load_files(store, settings)
        expire(store, settings, as_of)
        counted = count_store(store, settings, as_of)
        counts, monitor_counts, breakdown = counted.counts, counted.monitor_counts, counted.breakdown
        update_register(store, monitor_counts if settings.log.time else counts, breakdown, settings, as_of)
        gaps = gap_breakdown(breakdown.counts, breakdown.sums, counts, settings.spec)
        return with_words(monitoring_views(store, settings), settings.spec) | {
            "breakdown_counts": breakdown.counts,
            "gap_breakdown": gaps,
        }


def monitor(store, audit, log, number=17):
    """The monitoring views after this month, from counts summed here: a fifth of the cost of a `night`."""
    log = log.filter(pl.col("data") <= month(number)).rename({"data": "window_start"})
    names = {name: pl.concat_str(parts, separator="+") for name, parts in audit.settings.groupings.items()}
    cells = pl.concat(log.with_columns(attribute=pl.lit(name), group_name=group) for name, group in names.items())

    def summed(view, *keys, **more):
        totals = cells.with_columns(**more).group_by("window_start", "attribute", "group_name", *keys)
        rows = totals.agg(pl.sum("n"), selected=(pl.col("n") * pl.col("delibera")).sum(), grain=pl.lit("month"))
        return view.conform(rows.with_columns(pl.lit(0).alias(c) for c in view.columns if c not in rows.columns))

    groups = cells.select("attribute", "group_name").unique().to_dicts()
    versions = log.select("window_start", model_version="versione", first_day="window_start", grain=pl.lit("month"))
    given = {
        "group_counts": summed(views.GROUP_COUNTS).sort("window_start", "attribute", "group_name"),
        "groups": views.GROUPS.frame(row | {"is_reference": row["group_name"] in REFERENCES} for row in groups),
        "model_versions": views.MODEL_VERSIONS.frame(versions.unique().to_dicts()),
        "intersection_parts": views.INTERSECTION_PARTS.frame(
            row | {"part_group": part}
            for row in groups
            if "+" in row["attribute"]
            for part in row["group_name"].split("+")
        ),
    }
    by_level = {
        name: summed(BREAKDOWN_COUNTS, "dimension", "level", dimension=pl.lit(name), level=name)
        for name in ("canale", "versione")
    }
    counts = Counts.from_tables({view.name: view.frame() for view in views.VIEWS} | given)
    breakdown = Breakdown(monitor_counts=by_level, version_dimension="versione")
    update_register(store, counts, breakdown, audit.settings, last_day(number))
    return with_words(monitoring_views(store, audit.settings), audit.settings.spec)


def incidents(tables):
    return tables["incidents"].select("id", "attribute", "group_name").rows()


def causes(tables, **equal):
    """Those of the first incident."""
    return tables["alert_causes"].filter(alert=tables["incidents"]["cause_alert"][0], **equal)
