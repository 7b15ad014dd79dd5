"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_CONFIG = Path("equita.toml")
Config = Annotated[Path, typer.Option("--config", "-c", metavar="FILE", help="The settings file.")]
