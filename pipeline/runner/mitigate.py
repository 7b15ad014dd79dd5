"""The `equita mitigate` job: runs the remedy analyses on the store's cases, writes the exports and publishes."""

import json
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import date

import pyarrow.parquet

from equita.pipeline.core.remedies.analyses import INPUT_VIEWS, MitigationResults, analyse
from equita.pipeline.core.remedies.individual_fairness import NoQuantity
from equita.pipeline.export import export
from equita.pipeline.files import writing_privately
from equita.pipeline.in_source.needs_rows import refuse_without_rows
from equita.pipeline.progress import task
from equita.pipeline.runner.figures import last_run
from equita.pipeline.runner.mitigate_summary import summary_lines
from equita.pipeline.runner.publish import read_published, update_published
from equita.pipeline.store import cases, open_store
from equita.pipeline.store.db.exports import PAIRS_FILE, WEIGHTS_FILE, export_path, remove_exports
from equita.pipeline.store.register.remedy_results import save_remedy_results
from equita.schemas.errors import UsageError
from equita.schemas.settings import Settings
from equita.schemas.views.remedies import challenger_of

_THRESHOLDS_FILE = "thresholds.json"
_EXPORTS = (_THRESHOLDS_FILE, WEIGHTS_FILE, PAIRS_FILE)
_STEPS = {"sample": "Sampling cases", "proxies": "Looking for proxies", "remedies": "Comparing remedies"}
_HOW_TO_APPLY = (
    "Choose an attribute and a criterion under per_group, then the case's group; a group that is not listed takes "
    "single_threshold. The first step whose bound the score meets gives the chance of a yes; a null bound is always "
    "met, and meeting none means no. A case without a score is decided as it is today. A rule named under "
    "no_remedy says yes to nobody, to everybody or at random in some group. Rules by group need legal review."
)


def mitigate(settings: Settings) -> list[str]:
    """Return the results, as lines for the terminal."""
    if not settings.has_decision:
        raise UsageError(
            f"mitigate changes who gets a yes or a no, and {settings.file.name} has amounts alone. Add [decision]."
        )
    refuse_without_rows(settings, "remedies are tried on single cases", "Try them on a sample, in another workspace")
    last_run(settings)  # before the store is opened, which would create one
    with open_store(settings) as store:
        as_of = last_run(settings)["as_of"]
        published, counted = read_published(settings, *INPUT_VIEWS), cases(store, settings, as_of)
        try:
            results = analyse(counted, published, settings.spec, settings.individual, as_of, _step)
        except NoQuantity as feature:
            raise UsageError(
                f"{settings.file}: individual.features.{feature} has a scale, but that column does not hold numbers. "
                "Remove the scale to compare it as a category, or list its words for a missing value in log.missing."
            ) from feature
        _write_exports(settings, as_of, results)
        save_remedy_results(store, settings, results.tables)
        update_published(settings, results.tables)
    written = [path for name in _EXPORTS if (path := export_path(settings, name)).exists()]
    return list(summary_lines(results.tables, settings.spec.criterion, written, bool(settings.log.id)))


def _step(name: str) -> AbstractContextManager[Callable[[float], None]]:
    return task(_STEPS.get(name) or f"Comparing {challenger_of(name)}")


def _write_exports(settings: Settings, as_of: date, results: MitigationResults) -> None:
    remove_exports(settings, _EXPORTS)  # none may stay beside results that no longer support it
    if results.thresholds and settings.score:
        header = {"how_to_apply": _HOW_TO_APPLY, "as_of": str(as_of), "score_column": settings.score.column}
        with writing_privately(export_path(settings, _THRESHOLDS_FILE)) as file:
            file.write(json.dumps(header | {"attributes": results.thresholds}, indent=2, ensure_ascii=False).encode())
    if results.pairs is not None:
        export([results.pairs], export_path(settings, PAIRS_FILE))
    if results.weights and settings.log.id:
        with (
            task("Writing weights"),
            writing_privately(export_path(settings, WEIGHTS_FILE)) as file,
            pyarrow.parquet.ParquetWriter(file, next(results.weights).to_arrow().schema) as writer,
        ):
            for batch in results.weights:
                writer.write_table(batch.to_arrow())
