"""Normalise text, so that different spellings of a name compare equal, and quote it for the settings file."""

import json
import re
import unicodedata
from collections.abc import Mapping


def tidy(text: str) -> str:
    """The spelling as it is shown: composed Unicode, no outer spaces."""
    return unicodedata.normalize("NFC", text).strip()


def fold(text: str) -> str:
    """The key under which spellings are compared: case, outer spaces and Unicode form never matter."""
    # Spreadsheets curl an apostrophe as it is typed, so one log can hold both.
    return tidy(tidy(text).casefold()).replace("’", "'")


def as_toml(value: object) -> str:
    """A TOML literal, as a user can paste it into the settings."""
    if not isinstance(value, Mapping):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f").encode(errors="replace").decode()
    keys = {key: key if re.fullmatch(r"[\w-]+", key, re.ASCII) else as_toml(key) for key in value}
    return "{ " + ", ".join(f"{keys[key]} = {as_toml(item)}" for key, item in value.items()) + " }"
