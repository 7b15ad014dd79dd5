"""Read the legal references that the annex lists: ours, or the file that `report.legal_references` names."""

import tomllib
from datetime import date
from importlib.resources import files
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from equita.schemas.errors import UsageError
from equita.schemas.general_settings import Sector
from equita.schemas.settings import Settings
from equita.schemas.settings_table import Table, Text
from equita.schemas.text_file import read_text

_BUILT_IN = Path(str(files("equita.templates") / "legal_references.toml"))


class LegalReference(Table):
    provision: Text
    subject: Text
    sectors: tuple[Sector | Literal["unstated"], ...] = ()  # none for all
    evidence: dict[str, Text] = Field(
        default_factory=dict
    )  # what each part of the report shows of it, by the part's anchor
    not_covered: Text | None = None


class LegalReferences(Table):
    read_on: date
    references: tuple[LegalReference, ...]


def read_legal_references(settings: Settings) -> LegalReferences:
    """Those that apply to `report.sector`."""
    theirs, sector = settings.report.legal_references, settings.report.sector or "unstated"
    path = settings.resolve(theirs) if theirs else _BUILT_IN
    try:
        listed = LegalReferences.model_validate(tomllib.loads(read_text(path)))
    except UsageError as error:
        raise UsageError(f"report.legal_references: {error}") from None
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"is wrong at {'.'.join(map(str, first['loc']))}: {first['msg']}"
    except tomllib.TOMLDecodeError as error:
        problem = f"is not TOML: {error}"
    else:
        applying = tuple(each for each in listed.references if sector in each.sectors or not each.sectors)
        return LegalReferences(read_on=listed.read_on, references=applying)
    raise UsageError(
        f"report.legal_references: {path} {problem}. It needs read_on, a date, and [[references]] with a provision "
        "and a subject each."
    )
