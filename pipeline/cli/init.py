"""`equita init`."""

from pathlib import Path
from typing import Annotated

import typer

from equita.pipeline.cli.options import DEFAULT_CONFIG


def init(log: Annotated[Path, typer.Argument(metavar="LOG", help="A file of the decision log.")]) -> None:
    """Draft equita.toml from a log's columns and values, leaving the value judgements blank."""
    from equita.pipeline.draft import write_draft

    blanks = write_draft(log, DEFAULT_CONFIG)
    print(f"Drafted {DEFAULT_CONFIG}. Check the columns that it chose, and fill in what only you can say:")
    print("".join(f"  {key}\n" for key in blanks) + "Then: equita run")
