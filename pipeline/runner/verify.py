"""Check that a file is a recorded final report, and that its figures follow from the recorded counts."""

import hashlib
from importlib.metadata import version
from pathlib import Path

import polars as pl

from equita.pipeline.core.measure import measure
from equita.pipeline.runner.final_record import FinalRecord, content_sha256, read_records, tables_from_json
from equita.schemas.counts import Counts
from equita.schemas.errors import EquitaError
from equita.schemas.settings import Settings
from equita.schemas.views.view import GROUP_KEY, KEY

# What a reader relies on, by view: the key of a row, and its figures that follow from the counts as shown.
_SHOWN = {
    "group_metrics": ([*GROUP_KEY, "metric"], ["numerator", "denominator", "value", "ci_low", "ci_high"]),
    "gaps": ([*GROUP_KEY, "reference", "metric"], ["gap", "ratio"]),
    "overrides": ([*GROUP_KEY], ["n", "model_yes", "final_yes", "raised", "lowered", "change"]),
    "override_outcomes": ([*GROUP_KEY, "handling"], ["n", "positives", "outcome_rate", "ci_low", "ci_high"]),
    "stage_gaps": ([*GROUP_KEY, "stage"], ["reached", "passed", "pass_rate", "gap", "ratio"]),
    "amount_gaps": ([*GROUP_KEY, "amount"], ["n", "mean", "gap", "ratio"]),
}
# Those that follow from the counts before hiding, by this version's rules. An earlier one's stand as recorded.
_JUDGED = {
    "gaps": ([*GROUP_KEY, "reference", "metric"], ["ci_low", "ci_high", "verdict"]),
    "criteria": ([*KEY, "criterion"], ["role", "verdict"]),
    "metric_verdicts": ([*KEY, "metric", "compare"], ["role", "verdict"]),
    "override_criteria": ([*KEY, "criterion", "decider"], ["verdict"]),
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
        checks = [(shown, _SHOWN), *[(full, _JUDGED)] * (record.version == version("equita"))]
        for counts, checked in checks:
            rebuilt = measure(Counts.from_tables(tables_from_json(counts)), settings.spec)
            for name, (key, columns) in checked.items():
                if name in printed and not _follow(figures[name], rebuilt[name], key, columns, whole=checked is _SHOWN):
                    return f"its {name} cannot be rebuilt from the recorded counts"
    return None


def _follow(printed: pl.DataFrame, rebuilt: pl.DataFrame, key: list[str], columns: list[str], whole: bool) -> bool:
    """Whether each printed figure is the rebuilt one. Unless all rows must be there, a pool's are passed over."""
    both = printed.join(rebuilt, key, "left" if whole else "inner", nulls_equal=True)

    def agrees(name: str) -> pl.Expr:
        own, other = pl.col(name), pl.col(f"{name}_right")
        same = own.is_close(other, rel_tol=1e-9, abs_tol=1e-12) if printed.schema[name].is_float() else own == other
        return own.is_null() | same.fill_null(False)

    return bool(both.select(pl.all_horizontal(map(agrees, columns)).all()).item())
