"""The measure stage: every published rate, gap and verdict, as a pure function of the counts."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import polars as pl

from equita.pipeline.measure import rates
from equita.pipeline.measure.cells import KEY_COLUMNS, cells_of, take
from equita.pipeline.measure.conflicts import conflicts
from equita.pipeline.measure.criteria import Window, judge_evidence, roles
from equita.pipeline.measure.evidence import ShareEvidence
from equita.pipeline.measure.gaps import against_reference, gaps
from equita.pipeline.measure.lottery import lottery_estimates
from equita.pipeline.measure.representation import representation
from equita.pipeline.measure.segments import adjusted_gaps
from equita.pipeline.measure.tipping import detection_check, gap_tipping_points, verdict_tipping_points
from equita.schemas.counts import Counts
from equita.schemas.periods import REPORT_GRAINS
from equita.schemas.settings import Settings
from equita.schemas.views import measures
from equita.schemas.views.view import Tables
from equita.schemas.vocabulary import CRITERIA, Verdict

_ORDER = (*KEY_COLUMNS, "group_name")


def measure(counts: Counts, settings: Settings) -> Tables:
    pairs = against_reference(counts.group_counts, counts.references, settings)
    raw_gaps = gaps(pairs, settings)
    verdicts = _verdict_tables(counts, settings)
    tables = verdicts | {
        "group_metrics": rates.group_metrics(counts.group_counts, settings),
        "gaps": raw_gaps,
        "adjusted_gaps": adjusted_gaps(counts, raw_gaps, settings),
        "calibration": rates.calibration(counts.score_counts),
        "conflicts": conflicts(pairs, settings),
        "tipping_points": pl.concat([gap_tipping_points(pairs, settings), verdicts["tipping_points"]]),
        "lottery_estimates": lottery_estimates(counts.group_counts, settings),
        "representation": representation(counts, settings),
        "weights": rates.weights(counts.group_counts, settings),
    }
    return {
        name: table.sort([column for column in _ORDER if column in table.columns], maintain_order=True)
        for name, table in tables.items()
    }


def _windows(counts: Counts, settings: Settings) -> Iterator[tuple[dict[str, Any], Window]]:
    cells, names = cells_of(counts.group_counts, settings), counts.group_counts["group_name"].to_list()
    bands = counts.score_counts.partition_by(KEY_COLUMNS, as_dict=True)
    no_bands = counts.score_counts.clear()
    rows_by_key = counts.group_counts.with_row_index("row").group_by(KEY_COLUMNS, maintain_order=True).agg("row")
    for *key, rows in rows_by_key.rows():
        window = Window([names[row] for row in rows], take(cells, rows), bands.get(tuple(key), no_bands), settings)
        yield dict(zip(KEY_COLUMNS, key, strict=True)), window


def _verdict_tables(counts: Counts, settings: Settings) -> Tables:
    chosen = settings.policy.criterion
    criteria: list[dict[str, Any]] = []
    tipping_points: list[dict[str, Any]] = []
    checks: list[dict[str, Any]] = []
    for key, window in _windows(counts, settings):
        evidence = {name: window.evidence(name) for name in CRITERIA}
        judgements = {name: judge_evidence(evidence[name], window.groups) for name in CRITERIA}
        stated = settings.attributes.get(key["attribute"])
        for name, role in roles(chosen, judgements).items():
            judgement, shown = judgements[name], evidence[name]
            row = key | {"criterion": name, "role": role} | asdict(judgement)
            criteria.append(row)
            assessed = CRITERIA[name].needs_outcomes and judgement.verdict != Verdict.NOT_ASSESSABLE
            if not (assessed and isinstance(shown, ShareEvidence)):
                continue
            if name == chosen and key["grain"] in REPORT_GRAINS:
                tipping_points += (key | found for found in verdict_tipping_points(shown, judgement, window.groups))
            if stated and stated.detection:
                checks.append(row | detection_check(shown, judgement.verdict, window.groups, stated.detection))
    return {
        "criteria": measures.CRITERIA.frame(criteria),
        "tipping_points": measures.TIPPING_POINTS.frame(tipping_points),
        "detection_checks": measures.DETECTION_CHECKS.frame(checks),
    }
