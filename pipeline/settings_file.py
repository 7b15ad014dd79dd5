"""Read `equita.toml`, and say what is wrong with it in the user's terms."""

import difflib
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from equita.schemas.errors import UsageError
from equita.schemas.passwords import without_passwords
from equita.schemas.settings import Settings
from equita.schemas.settings_table import BACKSLASH_REMEDY
from equita.schemas.text_file import read_text

_KINDS = {
    "tuple_type": 'must be a list, as in ["a", "b"]',
    "model_type": "must be a table",
    "dict_type": "must be a table",
    "too_short": "needs at least one entry",
}
# By what the faulty line holds.
_TOML_REMEDIES = {
    r"[“”„]|[=\[,{]\s*[‘’«]": 'Replace the curly quotes with straight ones, as in "text"',
    r"\\": BACKSLASH_REMEDY,
    "": "Text needs quotes, and decimals a dot",
}


def load_settings(path: Path) -> Settings:
    return parse_settings(read_tables(path), path)


def read_tables(path: Path) -> dict[str, Any]:
    if not path.exists():
        raise UsageError(f"{path} does not exist. Name the settings with -c, or draft them: equita init LOG")
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        at = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(at[1]) - 1] if at else text
        remedy = next(remedy for pattern, remedy in _TOML_REMEDIES.items() if re.search(pattern, line))
        raise UsageError(f"{path} is not valid TOML: {error}. {remedy}.") from None


def parse_settings(tables: Mapping[str, Any], path: Path | None) -> Settings:
    """Validate the tables of the file `path`, or with None those of a dict, whose paths start from this folder."""
    source = path or "the dict of settings"
    if "file" in tables:
        raise UsageError(f"{source}: file is not a setting. The log is named by files, under [log].")
    try:
        return Settings.model_validate({**tables, "file": (path or Path("equita.toml")).absolute()})
    except ValidationError as error:
        problems = "".join(f"\n  {_explain(problem)}." for problem in error.errors())
        raise UsageError(f"{source} needs mending:{problems}") from None


def _explain(problem: ErrorDetails) -> str:
    key = ".".join(part for part in problem["loc"] if isinstance(part, str))
    if problem["type"] == "missing":
        return f"{key} is missing. Add it: equita never fills it in for you"
    if problem["type"] == "extra_forbidden":
        guesses = difflib.get_close_matches(str(problem["loc"][-1]), _known_keys(), n=1)
        if guesses and guesses[0] != problem["loc"][-1]:
            return f"{key} is not a setting. Perhaps you meant {guesses[0]}"
        return f"{key} is not a setting. Remove it, or move it to its own table"
    if problem["type"] == "value_error":
        message = problem["msg"].removeprefix("Value error, ")
        return f"{key}: {message}" if key else message
    message = _KINDS.get(problem["type"], problem["msg"].replace("Input should", "must"))
    if problem["loc"][:1] in (("database",), ("spark",)):  # any value there may be a password
        return f"{key} {message}"
    return f"{key} = {without_passwords(repr(problem['input']))}: {message}"


def _known_keys() -> list[str]:
    schema: dict[str, Any] = Settings.model_json_schema()
    return [key for table in (schema, *schema["$defs"].values()) for key in table["properties"]]
