"""The settings of what is read: the log, its score, its outcomes and the registry."""

from collections.abc import Callable
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from equita.schemas.decision import Answers
from equita.schemas.settings_table import (
    ARCHIVE,
    CASES,
    FIGURES,
    PARSING,
    READING,
    ROWS,
    RULES,
    WORDING,
    Cell,
    Code,
    Codes,
    Share,
    Table,
    Text,
    TimeFormat,
)
from equita.schemas.source_settings import Patterns, RowSource
from equita.schemas.spec import MODEL_VERSION, SEGMENT, OutcomeSpec, ScoreSpec, YesNo, breakdown_column
from equita.schemas.text import fold
from equita.schemas.vocabulary import INTERSECTION_JOINER

Cells = Annotated[tuple[Cell, ...], Field(min_length=1)]


class FileFormat(Table):
    """What a file's bytes may leave in doubt."""

    encoding: Annotated[Text | None, FIGURES | READING] = None
    delimiter: Annotated[str | None, FIGURES | READING] = Field(default=None, min_length=1, max_length=1)
    sheet: Annotated[Text | None, RULES | READING] = None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except (LookupError, ValueError):
            raise ValueError(f'{name!r} is not an encoding. Write one such as "utf-8" or "cp1252"') from None
        return name

    @field_validator("delimiter")
    @classmethod
    def _can_delimit(cls, delimiter: str) -> str:
        if delimiter in '"\r\n\0':
            raise ValueError(f'{delimiter!r} cannot part cells. Write a sign such as ";" or "\\t"')
        return delimiter


class Log(FileFormat, RowSource):
    id: Annotated[Text | Annotated[tuple[Text, ...], Field(min_length=1)] | None, ROWS] = None
    person: Annotated[Text | None, ROWS] = None
    time: Annotated[Text | None, CASES] = None
    model_version: Annotated[Text | None, FIGURES | ARCHIVE | PARSING] = None
    count: Annotated[Text | None, CASES] = None
    explored: Annotated[Text | None, CASES] = None
    explored_among: Annotated[Literal["all", "refused"], RULES] = "all"
    segment: Annotated[Text | None, CASES] = None
    features: Annotated[tuple[Text, ...], FIGURES | PARSING] = ()
    breakdown: Annotated[tuple[Text, ...], FIGURES | PARSING] = ()
    keep: Annotated[dict[Text, Cells], RULES | ARCHIVE | READING] = Field(default_factory=dict)
    skip: Annotated[dict[Text, Cells], RULES | ARCHIVE | READING] = Field(default_factory=dict)
    # A file that has loaded under the settings' own names reads the same with any alias.
    aliases: Annotated[dict[Text, Codes], FIGURES] = Field(default_factory=dict)
    delivery: Annotated[Literal["incremental", "snapshot"], RULES | READING] = "incremental"
    max_rejected: Annotated[Share, FIGURES] = 0.05
    decimal: Annotated[Literal[".", ","] | None, RULES | ARCHIVE | READING] = None
    time_format: Annotated[TimeFormat | None, RULES | ARCHIVE | READING] = None
    missing: Annotated[tuple[Code, ...], CASES] = ()
    confirmed: Annotated[tuple[Text, ...], RULES] = ()

    @property
    def id_columns(self) -> tuple[str, ...]:
        return (self.id,) if isinstance(self.id, str) else self.id or ()

    @property
    def dimensions(self) -> dict[str, str]:
        """As `Spec.dimensions`. A column that is named twice counts once."""
        listed = [(name, breakdown_column(position)) for position, name in enumerate(self.breakdown)]
        found: dict[str, str] = {}
        for name, column in [(self.model_version, MODEL_VERSION), (self.segment, SEGMENT), *listed]:
            if name and fold(name) not in map(fold, found):
                found[name] = column
        return found

    @property
    def id_name(self) -> str:
        """The id's column or columns, as messages and the store name them; empty without an id."""
        return INTERSECTION_JOINER.join(self.id_columns)

    @field_validator("id", mode="wrap")
    @classmethod
    def _one_or_more_columns(cls, stated: object, validate: Callable[[object], str | tuple[str, ...] | None]) -> object:
        """A list of one column becomes its name, so that it changes no hash."""
        try:
            columns = validate(stated)
        except ValidationError:  # it would word each alternative apart
            raise ValueError('must name a column, as in "pratica", or several, as in ["anno", "numero"]') from None
        if isinstance(columns, tuple) and len(set(map(fold, columns))) < len(columns):
            raise ValueError("lists a column twice. Keep one")
        return columns[0] if isinstance(columns, tuple) and len(columns) == 1 else columns

    @model_validator(mode="after")
    def _columns_agree(self) -> Self:
        if not self.has_source:
            raise ValueError("log.files is missing. List the log's files or, to read a database, set log.query")
        if self.cursor and self.delivery == "snapshot":
            raise ValueError("cursor fetches only what changed, which is no snapshot. Remove cursor or delivery")
        skipped = {(fold(column), fold(value)) for column, values in self.skip.items() for value in values}
        for column, values in self.keep.items():
            if both := [value for value in values if (fold(column), fold(value)) in skipped]:
                raise ValueError(f"{both[0]!r} of {column!r} is listed under both keep and skip. Keep it in one")
        personal = {fold(name) for name in (self.id_name, self.person) if name}
        if named := [column for column in self.breakdown if fold(column) in personal]:
            raise ValueError(f"breakdown would publish each value of {named[0]!r}, which names a person. Remove it")
        return self


class Score(Table):
    column: Annotated[Text, CASES]
    is_probability: Annotated[bool, CASES]
    higher_means: Annotated[YesNo, CASES] = "yes"
    shadow: Annotated[Text | None, FIGURES | PARSING] = None
    challengers: Annotated[tuple[Text, ...], FIGURES | PARSING] = ()
    missing: Annotated[tuple[Code, ...], RULES | ARCHIVE | READING] = ()
    trained_on_own_log: Annotated[bool, FIGURES] = False

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column, *filter(None, [self.shadow]), *self.challengers)

    @property
    def spec(self) -> ScoreSpec:
        return ScoreSpec(
            self.is_probability, self.higher_means, bool(self.shadow), self.trained_on_own_log, self.challengers
        )

    @model_validator(mode="after")
    def _challengers_differ(self) -> Self:
        if len(set(map(fold, (self.column, *self.challengers)))) <= len(self.challengers):
            raise ValueError("challengers are the scores of other models. List each once, and not score.column")
        return self


class Outcome(Answers, RowSource):
    column: Annotated[Text, CASES]
    files: Annotated[Patterns, FIGURES | PARSING] = ()
    time: Annotated[Text | None, CASES] = None
    meaning: Annotated[Text, WORDING]
    yes_predicts: Annotated[YesNo, RULES | ARCHIVE]
    stands_for: Annotated[Text, WORDING]
    caveat: Annotated[Text, WORDING]
    observed_for: Annotated[Literal["all", "yes", "no"], RULES | ARCHIVE]
    horizon_days: Annotated[int, RULES | ARCHIVE] = Field(default=0, ge=0, le=36_500)  # required with log.time
    absent_means: Annotated[Literal["yes", "no", "unknown"] | None, RULES | ARCHIVE] = None
    repeated: Annotated[Literal["any", "latest"] | None, RULES | ARCHIVE] = None
    reported: Annotated[Text | None, FIGURES | ARCHIVE | PARSING] = None

    @model_validator(mode="after")
    def _repeats_are_dated(self) -> Self:
        if self.repeated and not self.time:
            raise ValueError("repeated chooses among a case's dated rows. Set outcome.time, or remove it")
        return self

    @property
    def spec(self) -> OutcomeSpec:
        return OutcomeSpec(
            self.yes_predicts, self.observed_for, self.horizon_days, bool(self.time), bool(self.reported)
        )


class People(FileFormat, RowSource):
    """The registry. What it leaves unset of its format is as in [log]."""

    key: Annotated[Text, ROWS]
    columns: Annotated[tuple[Text, ...], ROWS] = Field(min_length=1)
