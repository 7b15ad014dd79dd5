"""The tables of the settings that name no column: the system, its policy, the windows, the report and notices."""

import re
from datetime import date
from typing import Annotated, Literal
from zoneinfo import available_timezones

from pydantic import Field, field_validator, model_validator

from equita.schemas.settings_table import (
    CASES,
    FIGURES,
    POLICY,
    ROWS,
    RULES,
    WORDING,
    PathText,
    Table,
    Text,
    Tolerance,
)
from equita.schemas.spec import WindowLength
from equita.schemas.vocabulary import CHOOSABLE_CRITERIA

Sector = Literal["credit", "insurance", "employment", "law_enforcement", "other"]


class System(Table):
    name: Annotated[Text, WORDING]
    workspace: Annotated[PathText, WORDING] = "out"
    timezone: Annotated[Text, CASES] = "Europe/Rome"
    simulated: Annotated[bool, WORDING] = False
    retention_days: Annotated[int | None, FIGURES] = Field(default=None, ge=1, le=36_500)

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        if name not in available_timezones():
            raise ValueError(f'{name!r} is not a time zone. Write one such as "Europe/Rome" or "UTC"')
        return name


class Policy(Table):
    criterion: Annotated[str | None, RULES]  # None, like the tolerance, only in a log of amounts alone
    tolerance: Annotated[Tolerance | None, RULES]
    min_ratio: Annotated[float | None, RULES] = Field(default=None, strict=True)
    adjust_for: Annotated[tuple[Text, ...], ROWS] = ()
    rationale: Annotated[Text, WORDING | POLICY]
    decided_by: Annotated[Text, WORDING | POLICY]
    decided_on: Annotated[date, WORDING | POLICY]
    intersections: Annotated[tuple[tuple[Text, ...], ...], RULES] = ()
    min_cases: Annotated[int, RULES] = Field(default=30, ge=1)
    hide_below: Annotated[int, WORDING] = Field(default=5, ge=0)

    @field_validator("criterion")
    @classmethod
    def _choosable(cls, name: str | None) -> str | None:
        if name is not None and name not in CHOOSABLE_CRITERIA:
            raise ValueError(f"{name!r} is not a criterion. Choose one of {', '.join(CHOOSABLE_CRITERIA)}")
        return name

    @field_validator("min_ratio")
    @classmethod
    def _a_ratio(cls, ratio: float | None) -> float | None:
        if ratio is not None and not 0 <= ratio < 1:
            raise ValueError(
                "is the lower rate over the higher, and must be at least 0 and under 1. Four fifths are 0.8"
            )
        return ratio


class Windows(Table):
    every: Annotated[WindowLength, FIGURES] = "month"


class Report(Table):
    organisation: Text | None = None
    logo: PathText | None = None
    templates: PathText | None = None
    legal_references: PathText | None = None
    sector: Sector | None = None
    segment_label: Text | None = None
    factor_labels: dict[Text, Text] = Field(default_factory=dict)
    # For the sentences to the board: two plural nouns, and two verbs in the third person singular.
    cases: Text | None = None
    yeses: Text | None = None
    gets_yes: Text | None = None
    has_outcome: Text | None = None


class Notify(Table):
    urls_env: Annotated[Text, WORDING]

    @model_validator(mode="before")
    @classmethod
    def _holds_no_url(cls, stated: object) -> object:
        """Refuse anything but a variable's name, without quoting it: a URL holds a password."""
        name = stated.get("urls_env") if isinstance(stated, dict) and len(stated) == 1 else None
        if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name)):
            raise ValueError('put the URLs in an environment variable, and only name it: urls_env = "EQUITA_NOTIFY"')
        return stated
