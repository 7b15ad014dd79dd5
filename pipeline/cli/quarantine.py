"""`equita quarantine`: export the rows that failed validation."""

from pathlib import Path
from typing import Annotated

import typer

from equita.pipeline.cli.options import DEFAULT_CONFIG, Config


def quarantine(
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Where to write. Default: exports/quarantine.csv in the workspace."),
    ] = None,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Export the bad rows that were set aside. The CSV gives the file, row and reason of each."""
    from equita.pipeline.runner.quarantine import write_quarantine
    from equita.pipeline.settings_file import load_settings

    print(write_quarantine(load_settings(config), out))
