"""Round, or leave out, what the main findings' months show: a pocket's rates over time, and a gap that has fallen."""

from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from equita.pipeline.core.conclude import Judged
from equita.pipeline.core.follow_up.course import Course
from equita.pipeline.core.follow_up.courses import Courses
from equita.pipeline.core.follow_up.rule import fallen_since
from equita.pipeline.core.suppress.trend import rounded_figures
from equita.schemas.findings.common import CurvesByName, Point
from equita.schemas.findings.conclusion import PageGaps
from equita.schemas.findings.ranked import Ended, Finding
from equita.schemas.periods import shift
from equita.schemas.spec import MODEL_VERSION, Spec
from equita.schemas.vocabulary import Verdict

_MAX_FOLLOWED = 12  # the board's pages state six findings at most
_MIN_MONTHS_CHARTED = 3


def with_courses(gaps: PageGaps, judged: Judged, windows: pl.DataFrame, versions: pl.DataFrame) -> PageGaps:
    """`gaps` are already hidden, and only those shown under their own names are followed."""
    spec, period = judged.spec, judged.period
    courses = Courses(judged.tables, spec, min(period.end or judged.as_of, judged.as_of))
    beyond = [own.finding for own in gaps.verdicts if own.finding and own.verdict == Verdict.BEYOND]
    shown = [own for own in (*beyond, *gaps.others) if own.rates and own.days and own.identity.key == own.key]
    keys = {own.key for own in sorted(shown, key=lambda own: (own.rank, -(own.cases or 0)))[:_MAX_FOLLOWED]}
    starts = windows["window_start"].to_list() if spec.every == "month" else []

    def followed(finding: Finding) -> Finding:
        if finding not in shown or finding.key not in keys or not (course := courses.of(finding.identity)):
            return finding
        whole = courses.of(finding.identity._replace(dimension=None, level=None)) if finding.level else None
        ended = _ended(finding, course, whole, versions, spec)
        return replace(finding, ended=ended, trend=_curves(finding, course, starts, spec) if finding.level else {})

    verdicts = (replace(own, finding=own.finding and followed(own.finding)) for own in gaps.verdicts)
    return replace(gaps, verdicts=tuple(verdicts), others=tuple(map(followed, gaps.others)))


def _ended(finding: Finding, course: Course, whole: Course | None, versions: pl.DataFrame, spec: Spec) -> Ended | None:
    assert finding.days
    is_version = finding.level and spec.dimensions.get(finding.level.dimension) == MODEL_VERSION
    month, gap = shift(course.months[-1], "month", 1), None
    if fallen := fallen_since(course, finding.days[0].replace(day=1)):
        if (cases := fallen.found.people.item()) < max(spec.min_cases, spec.hide_below):
            return None
        month, gap = course.months[fallen.months.start], _rounded(finding, [fallen.gap], [cases], spec)[0]
    elif not (is_version and whole and whole.since(month)):
        return None
    began = versions.group_by("model_version").agg(pl.min("first_day")).sort("first_day")[1:]
    near = began.filter(pl.col("first_day").is_between(shift(month, "month", -1), shift(month, "month", 1), "left"))
    return Ended(month, gap, near["model_version"][-1] if near.height else None)


def _curves(finding: Finding, course: Course, starts: list[date], spec: Spec) -> CurvesByName:
    """Empty if a month of the finding is too small to chart, since the others would then give it away."""
    assert finding.days
    people = course.monthly.people[course.known]
    large = {month for month, n in zip(course.months, people, strict=True) if n >= max(spec.min_cases, spec.hide_below)}
    needed = {month for month in course.months if month >= finding.days[0].replace(day=1)}
    if not needed <= large or len(large & set(starts)) < _MIN_MONTHS_CHARTED:
        return {}
    curves = {}
    for group, side in ((finding.group, course.monthly.first), (finding.reference, course.monthly.second)):
        values = dict(zip(course.months, _rounded(finding, side.value[course.known], people, spec), strict=True))
        curves[str(group)] = tuple(Point(at, values[own] if own in large else None) for at, own in enumerate(starts))
    return curves


def _rounded(finding: Finding, values: ArrayLike, cases: ArrayLike, spec: Spec) -> list[float]:
    rows = pl.DataFrame({"value": np.asarray(values), "cases": np.asarray(cases), "metric": finding.metric or ""})
    return rows.select(rounded_figures(pl.col("value"), pl.col("cases"), spec)).to_series().to_list()
