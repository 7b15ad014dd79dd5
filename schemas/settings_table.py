"""The base of every table in the settings file, and the marks that say what a change of a setting invalidates."""

import re
from enum import Flag, auto
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from equita.schemas.text import tidy

BACKSLASH_REMEDY = (
    'Between double quotes a backslash starts an escape: write paths with forward slashes, as in "C:/log"'
)


class Effect(Flag):
    """What a change of a setting invalidates. Each field has its own, as in `Annotated[int, FIGURES | POLICY]`."""

    WORDING = auto()  # only the report's text
    FIGURES = auto()  # the published figures and the remedies' results
    ARCHIVE = auto()  # the archived counts, whose rows are gone and cannot be counted again
    READING = auto()  # the stored rows, so that every file is read again
    PARSING = auto()  # the same, but `reading_sha256` holds it in a canonical form, so that a respelling costs nothing
    POLICY = auto()  # the comparison with the last final report, which lists the change


WORDING, FIGURES, ARCHIVE, READING, PARSING, POLICY = Effect
RULES = FIGURES | POLICY  # how cases are judged
ROWS = RULES | PARSING  # which rows a file gives
CASES = ROWS | ARCHIVE  # and what each of them counts as


def _code_as_text(value: Any) -> Any:
    """TOML users write `yes = [1]` or `yes = [true]` for what a file holds as text."""
    return str(value).lower() if isinstance(value, int) else value


def _not_blank(text: str) -> str:
    if not tidy(text):
        raise ValueError("is blank. Fill it in")
    return tidy(text)


def _no_escapes(path: Any) -> Any:
    """In TOML, "log\\new.csv" is valid, and holds a line break."""
    if isinstance(path, str) and re.search(r"[\x00-\x1f]", path):
        raise ValueError(f"{path!r} holds a control character. {BACKSLASH_REMEDY}")
    return path


def _holds_a_year(time_format: str) -> str:
    if "%y" not in time_format.lower():
        raise ValueError(f'{time_format!r} has no year. Write it with strptime codes, as in "%m/%d/%Y"')
    return time_format


def _a_share(tolerance: float) -> float:
    if not 0 < tolerance < 1:
        raise ValueError("must lie between 0 and 1. Five percentage points are 0.05")
    return tolerance


Text = Annotated[str, AfterValidator(_not_blank)]
TimeFormat = Annotated[Text, AfterValidator(_holds_a_year)]
PathText = Annotated[Text, BeforeValidator(_no_escapes)]
Code = Annotated[Text, BeforeValidator(_code_as_text)]
Codes = Annotated[tuple[Code, ...], Field(min_length=1)]
Cell = Annotated[str, BeforeValidator(_code_as_text), AfterValidator(tidy)]  # a code, or "" for a blank cell
Share = Annotated[float, Field(ge=0, le=1, strict=True)]
Tolerance = Annotated[float, Field(strict=True), AfterValidator(_a_share)]


class Table(BaseModel):
    # A key that is a word of Python, as `from` is, is a field's alias. Dumps and hashes hold the key.
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, serialize_by_alias=True, hide_input_in_errors=True
    )

    @classmethod
    def effects(cls, key: str) -> Effect | None:
        """The marks of a field. None for one that holds tables, whose own fields are marked."""
        field = cls.model_fields.get(key) or next(field for field in cls.model_fields.values() if field.alias == key)
        return next((mark for mark in field.metadata if isinstance(mark, Effect)), None)

    def unmarked(self, effects: Effect) -> dict[str, Any]:
        """The settings that have none of `effects`, as `model_dump` takes them in `exclude`."""
        left_out: dict[str, Any] = {}
        for key, value in self:
            if (own := self.effects(key)) is not None:
                left_out |= {} if own & effects else {key: True}
            elif isinstance(value, dict):
                left_out[key] = {name: table.unmarked(effects) for name, table in value.items()}
            else:
                left_out[key] = value.unmarked(effects) if isinstance(value, Table) else True
        return left_out

    def marked(self, effects: Effect, stated_only: bool = False) -> dict[str, Any]:
        """The settings that have any of `effects`, as JSON values by dotted key, such as `log.time`."""
        found: dict[str, Any] = {}
        for key, value in self.model_dump(mode="json", exclude_defaults=stated_only).items():
            if (own := self.effects(key)) is not None:
                found |= {key: value} if own & effects else {}
            elif held := getattr(self, key):
                tables = {f"{key}.{name}": t for name, t in held.items()} if isinstance(held, dict) else {key: held}
                for prefix, table in tables.items():
                    found |= {f"{prefix}.{name}": v for name, v in table.marked(effects, stated_only).items()}
        return found
