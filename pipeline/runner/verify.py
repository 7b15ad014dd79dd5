"""Check that a file is a recorded final report, and that its figures follow from the recorded counts."""

import hashlib
from pathlib import Path

import polars as pl
from polars.testing import assert_frame_equal

from equita.pipeline.core.measure import measure
from equita.pipeline.core.suppress.amount_segments import with_published_within_verdicts, with_true_weights
from equita.pipeline.core.suppress.further import with_cases
from equita.pipeline.runner.final_record import FinalRecord, content_sha256, read_records, tables_from_json
from equita.schemas.counts import Counts
from equita.schemas.errors import EquitaError
from equita.schemas.settings import Settings
from equita.schemas.spec import Spec
from equita.schemas.views.view import GROUP_KEY, KEY, Tables
from equita.schemas.views.whole_decision import AMOUNT_GAPS, OVERRIDE_OUTCOMES, OVERRIDES, STAGE_GAPS

# What a reader of the report relies on. Verdicts on a criterion come from the counts before pooling.
_SHOWN = {
    "group_metrics": [*GROUP_KEY, "metric", "numerator", "denominator", "value", "ci_low", "ci_high"],
    "gaps": [*GROUP_KEY, "reference", "metric", "gap", "ci_low", "ci_high", "ratio", "verdict"],
    **{view.name: list(view.columns) for view in (OVERRIDES, OVERRIDE_OUTCOMES, STAGE_GAPS, AMOUNT_GAPS)},
}
_FULL = {
    "criteria": [*KEY, "criterion", "role", "verdict"],
    "metric_verdicts": [*KEY, "metric", "compare", "role", "verdict"],
    "override_criteria": [*KEY, "criterion", "decider", "verdict"],
}


def verify(path: Path, settings: Settings) -> FinalRecord:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise EquitaError(f"{path} cannot be read: {error.strerror}.") from None
    sha256 = hashlib.sha256(content).hexdigest()
    record = next((record for record in read_records(settings) if sha256 in record.files.values()), None)
    if record is None:
        raise EquitaError(
            f"{path} is not a final report recorded in {settings.workspace / 'records'}. It is a draft, or belongs to "
            "another workspace, or was changed: saving or signing a PDF changes it, so check the original."
        )
    if fault := _fault(record, content):
        raise EquitaError(f"{path} matches final report {record.number}, but {fault}. Restore records/ from a backup.")
    return record


def _fault(record: FinalRecord, content: bytes) -> str | None:
    """What disagrees between a report and its record, or None."""
    if content_sha256(record.shown_counts) != record.counts_sha256 or record.counts_sha256.encode() not in content:
        return "the recorded counts do not have the hash that the report carries"
    settings = Settings.model_validate(record.settings)
    if settings.sha256.encode() not in content:
        return "the recorded settings do not have the hash that the report carries"
    for shown, full, printed in zip(record.shown_counts, record.full_counts, record.shown_figures, strict=True):
        figures = tables_from_json(printed)
        shown_counts, full_counts = (Counts.from_tables(tables_from_json(each)) for each in (shown, full))
        for rebuilt, checked in zip(_rebuilt(shown_counts, full_counts, settings.spec), (_SHOWN, _FULL), strict=True):
            for name, columns in checked.items():
                if name in printed and not _same(
                    with_cases(rebuilt[name]).select(columns), figures[name].select(columns)
                ):
                    return f"its {name} cannot be rebuilt from the recorded counts"
    return None


def _rebuilt(shown: Counts, full: Counts, spec: Spec) -> tuple[Tables, Tables]:
    """The views as the report shows them, and as they are before hiding."""
    published, figures = measure(full, spec), with_true_weights(measure(shown, spec), shown, full, spec)
    if (name := AMOUNT_GAPS.name) in figures:
        figures[name] = with_published_within_verdicts(figures[name], published[name], spec)
    return figures, published


def _same(rebuilt: pl.DataFrame, printed: pl.DataFrame) -> bool:
    try:
        assert_frame_equal(rebuilt, printed, check_row_order=False, rel_tol=1e-9, abs_tol=1e-12)
    except AssertionError:
        return False
    return True
