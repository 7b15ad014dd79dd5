"""`equita erase`: remove cases or people from the workspace."""

from pathlib import Path
from typing import Annotated

import typer

from equita.pipeline.cli.options import DEFAULT_CONFIG, Config
from equita.schemas.text_file import read_text


def erase(
    ids: Annotated[list[str] | None, typer.Argument(metavar="ID...", help="Values of log.id or log.person.")] = None,
    ids_file: Annotated[
        Path | None, typer.Option("--from", metavar="FILE", help="A UTF-8 text file with one id on each line.")
    ] = None,
    person: Annotated[
        bool, typer.Option("--person", help="The ids are people's: take all their cases and their registry row.")
    ] = False,
    lift: Annotated[bool, typer.Option("--lift", help="Let ids that were erased by mistake load again.")] = False,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Remove people from the workspace for good. Later loads leave them out, and the figures are published again."""
    from equita.pipeline.runner.erase import erase as erase_ids
    from equita.pipeline.runner.erase import lift as lift_ids
    from equita.pipeline.settings_file import load_settings

    listed = read_text(ids_file).splitlines() if ids_file else []
    (lift_ids if lift else erase_ids)(load_settings(config), [*(ids or ()), *listed], person)
