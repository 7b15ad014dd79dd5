"""The columns of validated and of rejected rows, and `Batch`, in which the reader hands them to the store."""

from dataclasses import dataclass
from typing import Literal

import polars as pl

from equita.schemas.data_warnings import DataWarning
from equita.schemas.settings import Settings
from equita.schemas.source_settings import RowSource
from equita.schemas.spec import (
    DAY,
    SEGMENT,
    amount_column,
    attribute_column,
    birth_column,
    breakdown_column,
    feature_column,
    stage_column,
    words_column,
)
from equita.schemas.vocabulary import INTERSECTION_JOINER

FileKind = Literal["decisions", "outcomes", "people"]
_TABLES: dict[FileKind, str] = {"decisions": "log", "outcomes": "outcome", "people": "people"}
QUERY_NAMES = {kind: f"{table}.query" for kind, table in _TABLES.items()}  # in place of a file's name


@dataclass(frozen=True)
class Batch:
    """Part of one file. `accepted` has `row_columns`; `rejected` has `rejected_columns`."""

    accepted: pl.DataFrame
    rejected: pl.DataFrame
    progress: float  # share of the file read so far; 0 where the size is unknown
    warnings: tuple[DataWarning, ...] = ()  # of the whole file, so only in its last batch


def row_sources(settings: Settings) -> dict[FileKind, RowSource]:
    """The kinds of row that the settings give files or a query for, in the order of loading."""
    tables: dict[FileKind, RowSource | None] = {
        "decisions": settings.log,
        "outcomes": settings.outcome,
        "people": settings.people,
    }
    return {kind: table for kind, table in tables.items() if table and table.has_source}


def file_patterns(settings: Settings) -> dict[FileKind, tuple[str, tuple[str, ...]]]:
    """The kinds that come in files, each with its table's name and its patterns."""
    return {kind: (_TABLES[kind], table.files) for kind, table in row_sources(settings).items() if table.files}


def queried_kinds(settings: Settings) -> list[FileKind]:
    return [kind for kind, table in row_sources(settings).items() if table.query]


def id_columns(settings: Settings, kind: FileKind) -> tuple[str, ...]:
    """The columns that make a row's `id`: a case's, or in the registry a person's. None if rows have no id."""
    if kind == "people":
        return (settings.people.key,) if settings.people else ()
    return settings.log.id_columns


def id_name(settings: Settings, kind: FileKind) -> str:
    return INTERSECTION_JOINER.join(id_columns(settings, kind))


def attribute_fields(settings: Settings, kind: FileKind) -> dict[str, str]:
    """The columns of rows of this kind that give attributes, each with its attribute's name.

    The registry keeps a birth in place of an age, which differs from case to case.
    """
    fields = {}
    for position, (name, stated) in enumerate(settings.attributes.items()):
        if kind == ("people" if name in settings.registry_attributes else "decisions"):
            is_birth = kind == "people" and stated.derive == "age"
            fields[birth_column(position) if is_birth else attribute_column(position)] = name
    return fields


def factor_fields(settings: Settings, kind: FileKind) -> dict[str, str]:
    """The columns of rows of this kind that give factors, each with its name. A source that counts gives none."""
    return {
        field: name
        for name, field in settings.factors.items()
        if field not in (SEGMENT, DAY)
        and kind == ("people" if name in settings.registry_factors else "decisions")
        and not settings.counts_in_source
    }


def factor_columns(settings: Settings, kind: FileKind) -> dict[str, pl.DataType]:
    """Each of `factor_fields`, and its `words_column`."""
    both = ({field: pl.Float64(), words_column(field): pl.String()} for field in factor_fields(settings, kind))
    return {name: dtype for columns in both for name, dtype in columns.items()}


def row_columns(settings: Settings, kind: FileKind) -> pl.Schema:
    """The columns of accepted rows. Only what the settings name is there."""
    log, outcome = settings.log, settings.outcome
    # A group is tidied but not folded, already merged or cut into bands; NULL is undeclared.
    attributes = {
        field: pl.Int64() if field.startswith("birth") else pl.String() for field in attribute_fields(settings, kind)
    }
    if kind == "people":
        return pl.Schema({"row": pl.Int64(), "id": pl.String(), **attributes, **factor_columns(settings, kind)})
    outcome_columns: list[tuple[str, object, pl.DataType]] = [
        ("outcome", outcome, pl.Boolean()),  # the recorded yes or no, before yes_predicts; NULL is unknown
        ("outcome_on", outcome and outcome.time, pl.Date()),
        ("reported", outcome and outcome.reported, pl.Boolean()),
    ]
    decision_columns: list[tuple[str, object, pl.DataType]] = [
        ("decided_on", log.time, pl.Date()),  # on the clock of system.timezone
        ("n", log.count, pl.Int64()),
        ("n_selected", settings.decision.count, pl.Int64()),  # how many of them got a yes
        ("score", settings.score, pl.Float64()),  # as written, before higher_means
        ("shadow", settings.score and settings.score.shadow, pl.Float64()),
        *((field, True, pl.Float64()) for field in settings.challenger_sources),
        ("selected", True, pl.Boolean()),  # NULL is undecided; with decision.count, whether any got a yes
        ("recommended", settings.recommendation, pl.Boolean()),  # NULL if the model referred the case, or is silent
        ("referred", settings.recommendation and settings.recommendation.referred, pl.Boolean()),
        *((stage_column(i), True, pl.Boolean()) for i in range(len(settings.stages))),
        *((amount_column(i), True, pl.Float64()) for i in range(len(settings.amounts))),
        ("explored", log.explored, pl.Boolean()),
        ("model_version", log.model_version, pl.String()),
        ("segment", log.segment, pl.String()),
        ("person", log.person, pl.String()),
        *((breakdown_column(i), True, pl.String()) for i in range(len(log.breakdown))),
        *((field, True, dtype) for field, dtype in attributes.items()),
        *((name, True, dtype) for name, dtype in factor_columns(settings, "decisions").items()),
        # Text; in a column of numbers, each is rewritten with a decimal point and no grouping.
        *((feature_column(i), True, pl.String()) for i in range(len(log.features))),
    ]
    columns = [("row", True, pl.Int64()), ("id", log.id, pl.String())]  # row: as an editor or a spreadsheet shows it
    wanted = [*columns, *(decision_columns if kind == "decisions" else ()), *outcome_columns]
    return pl.Schema({name: dtype for name, named, dtype in wanted if named})


def rejected_columns(settings: Settings) -> pl.Schema:
    """The columns of bad and of filtered rows. Whatever could not be read is NULL."""
    return pl.Schema(
        {
            "row": pl.Int64(),
            "id": pl.String(),
            "person": pl.String(),
            "decided_on": pl.Date(),
            "n": pl.Int64(),  # with log.count, the cases that the row stands for
            "reason": pl.String(),  # a code of `quarantine.QuarantineReason`
            "column": pl.String(),  # the column at fault, as the settings name it
            "value": pl.String(),  # its cell, shortened; never a cell of a column that the settings do not name
            **{attribute_column(i): pl.String() for i in range(len(settings.attributes))},
        }
    )
