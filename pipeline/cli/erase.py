"""`equita erase`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from equita.pipeline.cli.options import DEFAULT_CONFIG, Config
from equita.pipeline.progress import say, warn
from equita.schemas.errors import EquitaError, UsageError
from equita.schemas.text import tidy

if TYPE_CHECKING:
    from equita.schemas.settings import Settings

_IDS_NAMED = 10


def erase(
    ids: Annotated[list[str] | None, typer.Argument(metavar="ID...", help="Values of log.id.")] = None,
    ids_file: Annotated[
        Path | None, typer.Option("--from", metavar="FILE", help="A UTF-8 text file with one id on each line.")
    ] = None,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Remove people from the workspace for good, keep them out of later loads, and publish the figures again."""
    from equita.pipeline.runner import refresh
    from equita.pipeline.settings_file import load_settings
    from equita.pipeline.store.erasure import erase_people
    from equita.pipeline.store.opening import open_existing_store

    people = {tidy(person) for person in [*(ids or ()), *(_read_ids(ids_file) if ids_file else ())]} - {""}
    if not people:
        raise UsageError("Name the people to erase: equita erase ID..., or equita erase --from FILE.")
    settings = load_settings(config)
    with open_existing_store(settings) as store:
        _unquote_last_run(settings)
        unknown = erase_people(store, settings, sorted(people))
        if unknown:
            named = ", ".join(unknown[:_IDS_NAMED]) + (", …" if len(unknown) > _IDS_NAMED else "")
            warn(f"The store held nothing on {named}. Check the spelling: in an id, case and leading zeros matter.")
        say(
            f"Erased {len(people) - len(unknown):,} of {len(people):,} ids; later loads drop all of them. "
            "The log's own files and your backups are not touched."
        )
        try:
            refresh(store, settings)
        except EquitaError as error:
            raise type(error)(f"The erasure is done, but the figures still count these people: {error}") from None


def _unquote_last_run(settings: "Settings") -> None:
    """A refusal quotes cells, and nothing tells whose they are."""
    from equita.pipeline.runner.summary import RunSummary, summary_path

    if summary_path(settings).exists():
        last = RunSummary(**json.loads(summary_path(settings).read_bytes()))
        removed = "equita erase removed the cause, which may have quoted a cell. Run again to see it."
        last.error = last.error and removed
        for file in last.files:
            if file["status"] == "refused":
                file["message"] = f"{file['file']} was refused; {removed}"
        last.write(settings)


def _read_ids(path: Path) -> list[str]:
    try:
        return path.read_text("utf-8-sig").splitlines()
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it again with the encoding UTF-8.") from None
