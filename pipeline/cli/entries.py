"""What `equita alerts` and `equita incidents` share: the layout of an entry, and the options of their subcommands."""

import re
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

_CONTROL_CODES = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")  # a log's text must not move the cursor

OwnConfig = Annotated[Path | None, typer.Option("--config", "-c", metavar="FILE", help="The settings file.")]
Note = Annotated[str, typer.Option(metavar="TEXT", help="What was found and decided. The report prints it.")]
ClosedBy = Annotated[str | None, typer.Option("--by", metavar="NAME", help="Who closes it. Default: your login name.")]
DecidedBy = Annotated[str | None, typer.Option("--by", metavar="NAME", help="Who decided. Default: your login name.")]


def day_option(help: str, *names: str) -> Any:
    return typer.Option(*names, formats=["%Y-%m-%d", "%d/%m/%Y"], metavar="DATE", help=help)


def entry(heading: str, lines: Iterable[str]) -> str:
    body = (textwrap.fill(line, 100, initial_indent="    ", subsequent_indent="    ") for line in lines)
    return _CONTROL_CODES.sub(" ", "\n".join([heading, *body]))
