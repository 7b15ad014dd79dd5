"""Run the counting queries on Spark: a local session, a cluster or Spark Connect. Print no log or secret."""

import logging
import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Any
from urllib.parse import unquote

import polars as pl

from equita.pipeline.in_source.engine import ColumnType, Engine, name_sql, text_sql
from equita.schemas.errors import InputRefused, UsageError, install_advice
from equita.schemas.passwords import without_passwords
from equita.schemas.settings import Settings
from equita.schemas.source_settings import Spark

_ZONE = "spark.sql.session.timeZone"
_QUIET = {"spark.log.level": "ERROR", "spark.ui.showConsoleProgress": "false"}
_LOCAL = {"spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}
_ERROR_LOGGERS = ("SQLQueryContextLogger", "DataFrameQueryContextLogger")  # they print each error, with its query
_TYPES: dict[str, ColumnType] = {
    **dict.fromkeys(("byte", "short", "integer", "long", "double", "decimal"), "number"),
    "float": "single",
    "date": "date",
    "timestamp_ntz": "timestamp",
    "timestamp": "instant",
}
_SECRET_NAME = re.compile(r"(?i)secret|passw|pwd|token|key|credential|auth|\bsas\b")
_CAUSE_CHARACTERS = 400


@contextmanager
def open_spark(settings: Settings) -> Iterator[Engine]:
    """Yield an engine on a new session or, in a program that has one, on that, which is then left running."""
    spark = settings.spark
    assert spark
    try:
        if spark.remote:
            import_module("grpc")
        from pyspark.logger import PySparkLogger
        from pyspark.sql import SparkSession
    except ImportError:
        needs = "pyspark with its extra connect" if spark.remote else "pyspark, and Java 17 or later"
        raise UsageError(f"[spark] needs {needs}. {install_advice('spark')}") from None
    with ExitStack() as opened, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pyspark")
        for logger in map(PySparkLogger.getLogger, _ERROR_LOGGERS):
            opened.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        log = opened.enter_context(TemporaryFile())
        try:
            if not (session := SparkSession.getActiveSession()):
                scratch = opened.enter_context(TemporaryDirectory(prefix="equita-spark-"))
                with _output_to(log):
                    session = _builder(spark, settings.system.timezone, scratch).getOrCreate()
                opened.callback(session.stop)
            engine = SparkEngine(session, spark)
        except Exception as error:
            log.seek(0)
            said = re.search(r"(?m)^.*(?:Exception|Error|JAVA_HOME).*$", log.read().decode(errors="replace"))
            raise InputRefused(
                f"Spark cannot be started: {_cause(said[0] if said else error, spark)}. Check [spark], that the "
                "cluster is up, and that Java 17 or later is installed."
            ) from None
        yield engine


class SparkEngine:
    dialect, encoding = "spark", "utf-8"

    def __init__(self, session: Any, spark: Spark) -> None:
        self._session, self._spark, self._zone = session, spark, session.conf.get(_ZONE)
        self._collated: set[str] = set()

    def column_types(self, statement: str) -> list[tuple[str, ColumnType]]:
        with self._explaining_failures():
            fields = self._session.sql(statement).schema.fields
        self._collated = {field.name for field in fields if "collate" in field.dataType.simpleString()}
        return [(field.name, _TYPES.get(field.dataType.typeName(), "text")) for field in fields]

    def fetch(self, statement: str) -> pl.DataFrame:
        with self._explaining_failures():
            return pl.DataFrame(self._session.sql(statement).toArrow())

    def exact_sql(self, name: str, column_type: ColumnType) -> str:
        return name_sql(name) + " COLLATE UTF8_BINARY" * (name in self._collated)

    def local_time_sql(self, instant: str, zone: str) -> str:
        if zone == self._zone:
            return instant
        return f"convert_timezone({text_sql(self._zone)}, {text_sql(zone)}, CAST({instant} AS TIMESTAMP))"

    @contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # py4j and gRPC have their own
            raise InputRefused(f"Spark answered: {_cause(error, self._spark)}. Try the query there.") from None


def _builder(spark: Spark, zone: str, scratch: str) -> Any:
    from pyspark.sql import SparkSession

    builder, options = SparkSession.Builder(), {_ZONE: zone}
    if spark.remote:
        builder = builder.remote(spark.remote.get_secret_value())
    else:
        options |= _QUIET | {"spark.app.name": "equita"} | ({"spark.master": spark.master} if spark.master else {})
        if (spark.master or "").startswith("local"):  # it would make its warehouse in the working folder
            options |= _LOCAL | {"spark.sql.warehouse.dir": scratch}
    stated = {name: value.get_secret_value() for name, value in spark.options.items()}
    return builder.config(map={**options, **stated})


@contextmanager
def _output_to(file: IO[bytes]) -> Iterator[None]:
    """Point the process's output at the file meanwhile. A JVM that starts now writes there for good."""
    sys.stdout.flush()
    sys.stderr.flush()
    copies = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        for descriptor in copies:
            os.dup2(file.fileno(), descriptor)
        yield
    finally:
        for descriptor, copy in copies.items():
            os.dup2(copy, descriptor)
            os.close(copy)


def _cause(error: object, spark: Spark) -> str:
    """The line that says what failed, with no secret: later ones hold a stack trace and the query."""
    remote = spark.remote.get_secret_value() if spark.remote else ""
    stated = [*((name, value.get_secret_value()) for name, value in spark.options.items())]
    stated += re.findall(r";([^;=]+)=([^;]+)", remote)
    # Any long value may be a secret. A short one, such as 2 or false, is also a word of the message.
    secrets = [value for name, value in stated if _SECRET_NAME.search(name) or len(value) >= 8]
    lines = without_passwords(str(error), [remote, *secrets, *map(unquote, secrets)]).strip().splitlines()
    told = (line.strip(" :") for line in lines if not re.search("error occurred while calling|in awaitResult", line))
    return next(told, type(error).__name__)[:_CAUSE_CHARACTERS].rstrip(".;")
