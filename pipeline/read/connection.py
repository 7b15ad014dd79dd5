"""Open the user's `[database]` for reading only, and word a driver's error with no password in it."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from equita.pipeline.read.watchdog import Watchdog, stopping_on_signals
from equita.schemas.errors import InputRefused, UsageError, install_advice
from equita.schemas.passwords import SECRET_KEY, without_passwords
from equita.schemas.settings import Settings

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection, Engine

# Any other engine gets a transaction that is never committed.
_READ_ONLY = {
    "postgresql": "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
    "sqlite": "BEGIN",  # its file is opened read-only
    **dict.fromkeys(("mysql", "mariadb"), "START TRANSACTION READ ONLY"),
    "oracle": "SET TRANSACTION READ ONLY",
}
_INSTALL = f'{install_advice("postgres")} or, for another engine, ".[database]" and its driver'
_CAUSE_CHARACTERS = 400
# The URL's options that say how to connect, and not to what.
_OF_THE_CONNECTION = re.compile(
    rf"{SECRET_KEY}|\w*(timeout|ssl|tls|encrypt|cert|keepalives|charset|encoding)\w*|application_name|user|passfile",
    re.IGNORECASE,
)


@contextmanager
def read_only_connection(settings: Settings) -> Iterator["Connection"]:
    """Yield a connection inside one read-only transaction, which is rolled back.

    A driver's error, here or in the caller's block, becomes `InputRefused`; a wrong URL or a missing library
    `UsageError`.
    """
    url = database_url(settings)
    engine = _engine(url)
    from sqlalchemy.exc import SQLAlchemyError

    assert settings.database
    seconds = settings.database.timeout_seconds
    with stopping_on_signals(), Watchdog(seconds) as watchdog, ExitStack() as opened:

        def refusal(message: str) -> BaseException:
            if watchdog.timed_out:
                message = (
                    f"the database had not finished after {seconds:,} seconds. Look there for a lock or a slow query, "
                    "or raise database.timeout_seconds."
                )
            return KeyboardInterrupt() if watchdog.interrupted else InputRefused(message)

        try:
            connection = opened.enter_context(watchdog.connect(engine))
            if statement := _READ_ONLY.get(engine.dialect.name):
                connection.exec_driver_sql(statement)
        except Exception as error:  # drivers also raise plain ones, as for an option that they do not know
            raise refusal(
                f"the database cannot be opened: {_cause(error, url)}. Check the server, and {_setting(settings)}."
            ) from None
        try:
            yield connection
        except (SQLAlchemyError, engine.dialect.loaded_dbapi.Error) as error:
            connection.invalidate()  # a rollback on a broken connection would raise again
            raise refusal(
                f"the database answered: {_cause(error, url)}. Try the query there, as the same user."
            ) from None
        if watchdog.timed_out or watchdog.interrupted:  # a cancelled query may also just end early
            raise refusal("")


def database_url(settings: Settings) -> "URL":
    """Return the URL that `[database]` gives. A file's path in it is relative to the settings."""
    try:
        from sqlalchemy import make_url
    except ImportError:
        raise UsageError(f"[database] needs SQLAlchemy. {_INSTALL}.") from None
    database, setting = settings.database, _setting(settings)
    assert database
    text = (database.url.get_secret_value() if database.url else os.environ.get(database.url_env or "", "")).strip()
    if not text:
        raise UsageError(f"{setting} is not set, or is empty. Put the database's URL in it.")
    try:
        url = make_url(re.sub(r"^postgres(?=[+:])", "postgresql", text))
    except Exception:  # its message may quote the password
        url = None
    # With a second @, or one among the options, part of a password would be taken for the host and be printed.
    if not url or (url.password and (text.split(":", 2)[2].count("@") > 1 or re.search(r"\?.*=", url.password))):
        raise UsageError(
            f"{setting} is not a URL that can be read. Write it as in postgresql+psycopg://user:password@host/database "
            "or sqlite:///file.db, and in a password write @ as %40, ? as %3F and % as %25."
        )
    if url.get_backend_name() == "sqlite" and url.database:
        # SQLite would otherwise create a file that is missing.
        path = Path(url.database.removeprefix("file:")).expanduser()
        uri = f"file:{quote((settings.file.parent / path).as_posix())}"
        return url.set(database=uri).update_query_dict({"mode": "ro", "uri": "true"})
    return url


def database_identity(settings: Settings) -> list[object]:
    """Return what tells this database from another, with no user or password. Raises `UsageError` as opening does."""
    url = database_url(settings)
    _engine(url)
    return [
        url.get_backend_name(),
        url.host,
        url.port,
        url.database,
        *map(url.query.get, ("host", "dbname", "service")),
    ]


def database_options(settings: Settings) -> list[object]:
    """Return the rest of what may choose the database or its schema, such as `unix_socket` or `search_path`."""
    url = database_url(settings)
    options = sorted(item for item in url.normalized_query.items() if not _OF_THE_CONNECTION.fullmatch(item[0]))
    schema = url.username if url.get_backend_name() == "oracle" else None
    return [schema, *([key, *map(without_passwords, values)] for key, values in options)]


def _setting(settings: Settings) -> str:
    variable = settings.database and settings.database.url_env
    return f"the variable {variable} (database.url_env)" if variable else "database.url"


def _engine(url: "URL") -> "Engine":
    from sqlalchemy import NullPool, create_engine
    from sqlalchemy.exc import NoSuchModuleError

    try:
        # Left to the database's own encoding, psycopg gives bytes where that is SQL_ASCII.
        is_unstated = url.get_driver_name().startswith("psycopg") and "client_encoding" not in url.query
        return create_engine(url, poolclass=NullPool, connect_args={"client_encoding": "utf8"} if is_unstated else {})
    except ImportError as error:
        raise UsageError(f"{url.drivername} needs the driver {error.name or error}. {_INSTALL}.") from None
    except NoSuchModuleError:
        raise UsageError(
            f"SQLAlchemy knows no engine {url.drivername!r}. Mend the start of the URL, or install the package that "
            "holds that engine's SQLAlchemy dialect."
        ) from None
    except Exception as error:
        raise UsageError(f"The URL of [database] does not suit its driver: {_cause(error, url)}.") from None


def _cause(error: Exception, url: "URL") -> str:
    """The first line of the driver's own message: later ones repeat the query, or quote a row."""
    options = url.normalized_query.items()
    secrets = [value for key, values in options if re.fullmatch(SECRET_KEY, key, re.I) for value in values]
    secrets.append(url.password or "")
    spellings = [*secrets, *(quote(secret, safe="") for secret in secrets)]
    message = without_passwords(str(getattr(error, "orig", None) or error), spellings).strip()
    return message.partition("\n")[0][:_CAUSE_CHARACTERS].rstrip(".") or type(error).__name__
