"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_CONFIG = Path("equita.toml")
Config = Annotated[Path, typer.Option("--config", "-c", metavar="FILE", help="The settings file.")]
PeriodName = Annotated[
    str | None,
    typer.Option(
        "--period",
        metavar="P",
        help="2025-Q3, 2025-H1, 2025, 2025-07, 2025-03..2025-08 or all. Default: the last complete quarter, else all.",
    ),
]
