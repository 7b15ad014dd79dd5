"""Make, write and read the record of a final report: one JSON file under `records/`, written once."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any

import polars as pl
from pydantic import BaseModel, ValidationError

from equita.pipeline.core.measure.summed_periods import with_periods
from equita.pipeline.core.suppress.record_names import with_numbered_rare_names
from equita.pipeline.files import replacing
from equita.schemas.counts import Counts, rows_in_period
from equita.schemas.errors import EquitaError
from equita.schemas.periods import Period
from equita.schemas.person_sums import OF_WHOLE_GROUP
from equita.schemas.projections import as_counted
from equita.schemas.report_data import PolicyChange, ReportData
from equita.schemas.safe_figures import REGISTER, PeriodFigures
from equita.schemas.settings import Settings
from equita.schemas.settings_table import POLICY
from equita.schemas.views import PUBLISHED, decision_parts
from equita.schemas.views.counts import METRIC_COUNTS, PERSON_SUMS
from equita.schemas.views.view import WINDOW, Tables

RECORD_FORMAT = 1
# The hash of the rest of the file, since the report carries none of the confidential counts.
_CHECKSUM = "record_sha256"
FIGURES = ("group_metrics", "gaps", "criteria", *(view.name for view in decision_parts.VIEWS))
_NAMED_TABLES = ("attributes.", "stages.", "amounts.")
JsonTables = dict[str, dict[str, list[Any]]]  # view -> column -> values


class FinalRecord(BaseModel):
    format: int
    number: int
    period: str
    as_of: date
    version: str
    files: dict[str, str]  # path in the workspace -> SHA-256
    settings: dict[str, Any]
    settings_sha256: str
    notes: str
    counts_sha256: str
    # For the period, then for the outcomes' period: the counts that the report shows, and its figures.
    shown_counts: list[JsonTables]
    shown_figures: list[JsonTables]
    # The same periods' counts before pooling, which the verdicts come from. This makes the record confidential.
    # Here and in `signed`, a number stands for a name so rare that it could be a person's id.
    full_counts: list[JsonTables]
    # Every period signed so far, as it stood at this report: the next one lists what has been restated since.
    # Also the incidents, the decisions on them and their results, as this report showed them.
    signed: JsonTables
    altered: list[str] = []  # those of the periods that have changed by a few people, which `signed` no longer shows

    def policy_changes(self, settings: Settings) -> tuple[PolicyChange, ...]:
        """The settings marked POLICY that differ from this record's, those of [policy] first."""
        was, now = _policy(Settings.model_validate(self.settings)), _policy(settings)
        # The settings of a removed attribute, or of an added or removed stage or amount, are not listed one by one.
        keys = [*now, *(key for key in was if key not in now and not key.startswith(_NAMED_TABLES))]
        keys = [key for key in keys if (key in was and key in now) or not key.startswith(_NAMED_TABLES[1:])]
        keys.sort(key=lambda key: not key.startswith("policy."))
        return tuple(PolicyChange(key, was.get(key), now.get(key)) for key in keys if was.get(key) != now.get(key))


def _policy(settings: Settings) -> dict[str, object]:
    marked = settings.marked(POLICY)
    of_attributes = {key: value or None for key, value in marked.items() if key.startswith("attributes.")}
    listed = {
        "attributes": sorted(settings.attributes),
        "stages": list(settings.stages),
        "amounts": sorted(settings.amounts),
    }
    return marked | of_attributes | {key: names for key, names in listed.items() if names}


def _tables_to_json(tables: Tables) -> JsonTables:
    return {
        name: table.with_columns(pl.col(pl.Date).dt.to_string("%F")).to_dict(as_series=False)
        for name, table in tables.items()
    }


def tables_from_json(stored: JsonTables) -> Tables:
    """The frames of stored tables. A column that a later version added is NULL."""

    def column(values: list[Any], dtype: pl.DataType) -> pl.Series:
        return (
            pl.Series(values, dtype=pl.String).str.to_date("%F") if dtype == pl.Date else pl.Series(values, dtype=dtype)
        )

    def table(name: str, columns: dict[str, list[Any]]) -> pl.DataFrame:
        blank = [None] * len(next(iter(columns.values())))
        return pl.DataFrame({c: column(columns.get(c, blank), dtype) for c, dtype in PUBLISHED[name].schema.items()})

    return {name: table(name, columns) for name, columns in stored.items()}


def content_sha256(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _shown_counts(*periods: PeriodFigures) -> list[JsonTables]:
    return [_counts_to_json(Counts.from_tables(figures.tables)) for figures in periods]


def _counts_to_json(counts: Counts) -> JsonTables:
    """Without log.person there is no `person_sums`, not even an empty one, so that hashes stay as they were."""
    tables = counts.tables
    if counts.person_sums.is_empty():
        del tables[PERSON_SUMS.name]
    return _tables_to_json(tables)


def shown_counts_sha256(decisions: PeriodFigures, outcomes: PeriodFigures) -> str:
    return content_sha256(_shown_counts(decisions, outcomes))


def make_record(
    data: ReportData, published: Tables, files: dict[str, str], earlier: Sequence[FinalRecord]
) -> FinalRecord:
    shown = (data.decisions, data.outcomes)
    before = tables_from_json(earlier[-1].signed)["group_counts"].select(WINDOW).rows() if earlier else []
    signed = dict.fromkeys([*(Period(*window) for window in before), *(figures.period for figures in shown)])
    published = with_numbered_rare_names(with_periods(as_counted(published, data.spec), signed, data.spec), data.spec)
    to_restate = {name: published[name] for name in ("group_counts", "criteria")}
    judged = [metric.name for metric in data.spec.watched]
    if data.spec.names_people:
        sized = pl.col("metric").is_in(["selection_rate", *judged])
        to_restate[PERSON_SUMS.name] = published[PERSON_SUMS.name].filter(OF_WHOLE_GROUP, sized)
    if METRIC_COUNTS.name in published:
        sums = published[METRIC_COUNTS.name].filter(pl.col("segment").is_null(), pl.col("metric").is_in(judged))
        to_restate |= {METRIC_COUNTS.name: sums, "metric_verdicts": published["metric_verdicts"]}
    register = {name: data.whole_log[name] for name in REGISTER}
    return FinalRecord(
        format=RECORD_FORMAT,
        number=earlier[-1].number + 1 if earlier else 1,
        period=data.decisions.period.name,
        as_of=data.as_of,
        version=data.version,
        files=files,
        settings=data.settings.model_dump(mode="json", exclude_none=True),
        settings_sha256=data.settings.sha256,
        notes=data.notes,
        counts_sha256=data.counts_sha256,
        shown_counts=_shown_counts(*shown),
        shown_figures=[
            _tables_to_json({name: each.tables[name] for name in FIGURES if name in each.tables}) for each in shown
        ],
        full_counts=[_counts_to_json(Counts.from_tables(published).in_period(each.period)) for each in shown],
        signed=_tables_to_json({name: _in_periods(table, signed) for name, table in to_restate.items()} | register),
        altered=[period.name for period in data.record.altered],
    )


def _in_periods(frame: pl.DataFrame, periods: Iterable[Period]) -> pl.DataFrame:
    return pl.concat(rows_in_period(frame, period) for period in periods)


def write_record(settings: Settings, record: FinalRecord) -> None:
    content = record.model_dump(mode="json")
    with replacing(settings.workspace / "records" / f"{record.number:04}-{record.period}.json", 0o440) as partial:
        partial.write_text(json.dumps(content | {_CHECKSUM: content_sha256(content)}, ensure_ascii=False), "utf-8")


def read_records(settings: Settings) -> list[FinalRecord]:
    """The workspace's records, oldest first."""
    records = []
    for path in (settings.workspace / "records").glob("[0-9]*.json"):
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] > RECORD_FORMAT:
                raise EquitaError(f"{path} was written by a newer version of equita. Upgrade equita.")
            if stored.pop(_CHECKSUM) != content_sha256(stored):
                raise ValueError
            records.append(FinalRecord.model_validate(stored))
        except (ValidationError, ValueError, KeyError, TypeError):
            raise EquitaError(f"{path}, the record of a final report, is damaged. Restore it from a backup.") from None
    return sorted(records, key=lambda record: record.number)
