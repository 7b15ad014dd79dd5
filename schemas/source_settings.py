"""The settings that say where rows come from: `files` or `query` in a table, `[database]` and `[spark]`.

Whatever may hold a password is a `SecretStr`, so that dumps, hashes and templates get only asterisks.
"""

import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PlainSerializer, SecretStr, field_validator, model_validator

from equita.schemas.passwords import without_passwords
from equita.schemas.settings_table import FIGURES, PARSING, READING, WORDING, PathText, Table, Text

# As a Path, a URL has lost one of its two slashes. One letter is a drive of Windows.
_URL = re.compile(r"(?P<scheme>[a-zA-Z][\w+]+):/|jdbc:")
_FILE_SCHEMES = ("http", "https", "ftp", "sftp", "file", "s3", "s3a", "gs", "abfs", "abfss", "hdfs", "dbfs")

Sql = Annotated[Text, PlainSerializer(lambda query: without_passwords(query), return_type=str)]


def url_remedy(place: str) -> str | None:
    """What to do instead, if `place` is a URL where a path belongs. It quotes nothing, as a URL may hold a password."""
    if not (found := _URL.match(place)):
        return None
    if (found["scheme"] or "").lower() in _FILE_SCHEMES:
        return "a URL is no path. Copy or mount the files and name their path, or read them in log.query, with [spark]"
    return 'a database is no file. Put its URL under [database], as url, and under [log] query = "SELECT * FROM …"'


def _no_url(place: Any) -> Any:
    if isinstance(place, str) and (remedy := url_remedy(place.strip())):
        raise ValueError(remedy)
    return place


Patterns = Annotated[tuple[Annotated[PathText, BeforeValidator(_no_url)], ...], BeforeValidator(_no_url)]


class RowSource(Table):
    """Where a table's rows come from: files, or a query."""

    files: Annotated[Patterns, FIGURES] = ()
    query: Annotated[Sql | None, FIGURES | PARSING] = None  # whether there is one
    cursor: Annotated[Text | None, FIGURES] = None

    @property
    def has_source(self) -> bool:
        return bool(self.files or self.query)

    @model_validator(mode="after")
    def _files_or_query(self) -> Self:
        if self.files and self.query:
            raise ValueError("query stands in place of files. Keep one")
        if self.cursor and not self.query:
            raise ValueError("cursor is a column of query. Set query, or remove it")
        return self


class Database(Table):
    url: Annotated[SecretStr | None, WORDING] = Field(default=None, min_length=1)
    url_env: Annotated[Text | None, WORDING] = None
    count_in_source: Annotated[bool, FIGURES | READING] = False
    timeout_seconds: Annotated[int, WORDING] = Field(default=3600, ge=0, le=604_800)

    @field_validator("url_env")
    @classmethod
    def _names_a_variable(cls, name: str | None) -> str | None:
        if name and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise ValueError('put the URL in an environment variable, and only name it: url_env = "EQUITA_DATABASE"')
        return name

    @model_validator(mode="after")
    def _one_url(self) -> Self:
        if bool(self.url) == bool(self.url_env):
            raise ValueError("set exactly one of url and url_env, the environment variable that holds it")
        return self


def _option_as_text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, int | float) else value


class Spark(Table):
    master: Annotated[Text | None, WORDING] = None
    remote: Annotated[SecretStr | None, WORDING] = Field(default=None, min_length=1)
    options: Annotated[dict[Text, Annotated[SecretStr, BeforeValidator(_option_as_text)]], WORDING] = Field(
        default_factory=dict
    )

    @field_validator("options", mode="before")
    @classmethod
    def _dotted_keys(cls, stated: Any) -> Any:
        """TOML reads `spark.ui.enabled = false`, with no quotes, as tables within tables."""
        if not isinstance(stated, dict):
            return stated
        flat: dict[str, Any] = {}
        for key, value in stated.items():
            inner = cls._dotted_keys(value)
            flat |= {f"{key}.{rest}": v for rest, v in inner.items()} if isinstance(inner, dict) else {key: inner}
        return flat

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if self.master and self.remote:
            raise ValueError("set master or, for Spark Connect, remote, but not both")
        return self
