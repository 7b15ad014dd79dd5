"""Read a log file, a DataFrame or a query into batches of validated, typed rows.

A `CellSource` gives text cells, `column_parser` gives them their types, and `batches` rejects the bad rows.
"""

import errno
import re
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from equita.pipeline.read.cell_sources import CellSource
from equita.pipeline.read.cells import shortened
from equita.pipeline.read.column_mapping import answer_words, derived_from, source_columns, thresholds
from equita.pipeline.read.prefetch import prefetch
from equita.pipeline.read.tax_codes import TAX_CODE
from equita.schemas.errors import InputRefused
from equita.schemas.log_settings import FileFormat
from equita.schemas.rows import Batch, FileKind, attribute_fields, queried_kinds
from equita.schemas.settings import Settings, json_sha256
from equita.schemas.settings_table import READING
from equita.schemas.text import fold


def read_batches(source: CellSource, settings: Settings, kind: FileKind) -> Iterator[Batch]:
    """Yield the source's rows in batches. If a refusal follows some batches, discard them."""
    from equita.pipeline.read.batches import validated_batches  # pandera is slow to import

    name = source.name
    try:
        for batch in prefetch(validated_batches(source, settings, kind)):
            warnings = (replace(warning, message=source.locate_rows(warning.message)) for warning in batch.warnings)
            yield replace(batch, warnings=tuple(warnings))
    except InputRefused as refusal:
        raise InputRefused(f"{name}: {_reworded(source.locate_rows(str(refusal)), settings, kind)}") from None
    except (Exception, pl.exceptions.PanicException) as error:  # one odd file must not keep the others from loading
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        cause = f"{type(error).__name__}: {shortened(_reworded(str(error), settings, kind).partition(chr(10))[0], 200)}"
        raise InputRefused(
            f"{name}: it cannot be read ({cause}). Export it again, as CSV if it fails again."
        ) from error


def _reworded(message: str, settings: Settings, kind: FileKind) -> str:
    """The message with the settings of this kind of file, and with no codice fiscale where those are derived from."""
    if kind == "people":
        message = re.sub(rf"\blog\.({'|'.join(FileFormat.model_fields)})\b", r"people.\1", message)
    return re.sub(TAX_CODE, "a codice fiscale", message) if derived_from(settings) else message


def reading_sha256(settings: Settings) -> str:
    """Return a hash of the settings that decide which rows a file's bytes give.

    What is unset is left out, so that a setting added by a later version changes no stored hash.
    """
    log, score, decision, outcome = settings.log, settings.score, settings.decision, settings.outcome
    births = [name for field, name in attribute_fields(settings, "people").items() if field.startswith("birth")]
    own_words = {
        field: words for field, words in answer_words(settings).items() if field not in ("selected", "outcome")
    }
    advised_at = thresholds(settings).get("recommended")
    reading = {
        "columns": {field: fold(column) for field, column in source_columns(settings, "decisions").items()},
        "people": {field: fold(column) for field, column in source_columns(settings, "people").items()} or None,
        "bands": [() if name in births else stated.bands for name, stated in settings.attributes.items()],
        "timezone": settings.system.timezone if log.time or (outcome and outcome.time) else None,
        "missing": sorted(set(map(fold, log.missing))) or None,
        "is_probability": score and score.is_probability,
        "threshold": (decision.threshold, score.higher_means) if score and decision.threshold is not None else None,
        "decision": decision.answers if decision.column else None,
        "answers": own_words or None,
        "recommendation": (advised_at, score.higher_means) if score and advised_at is not None else None,
        "outcome": outcome and outcome.answers,
        "outcomes_apart": bool(outcome and outcome.has_source) or None,
        "queried": queried_kinds(settings) or None,
        **{key.removeprefix("log."): value for key, value in settings.marked(READING, stated_only=True).items()},
    }
    return json_sha256({key: value for key, value in reading.items() if value is not None})
