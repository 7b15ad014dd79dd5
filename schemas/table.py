"""The base of every table in the settings file."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from equita.schemas.text import tidy


def _code_as_text(value: Any) -> Any:
    """TOML users write `yes = [1]` or `yes = [true]` for what a file holds as text."""
    return str(value).lower() if isinstance(value, int) else value


def _not_blank(text: str) -> str:
    if not tidy(text):
        raise ValueError("is blank. Fill it in")
    return tidy(text)


Text = Annotated[str, AfterValidator(_not_blank)]
Code = Annotated[Text, BeforeValidator(_code_as_text)]
Share = Annotated[float, Field(ge=0, le=1, strict=True)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
