"""`equita init`: draft the settings from a log."""

from pathlib import Path
from typing import Annotated

import typer

from equita.pipeline.cli.options import DEFAULT_CONFIG


def init(
    log: Annotated[list[Path], typer.Argument(metavar="LOG", help="A file of the log, its folder, or a pattern.")],
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="log.encoding, such as cp850.")] = None,
    delimiter: Annotated[str | None, typer.Option(metavar="SIGN", help="log.delimiter, if it is unusual.")] = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="log.sheet, if several hold a log.")] = None,
) -> None:
    """Draft equita.toml from a log. The columns are guessed, and the value judgements left blank."""
    from equita.pipeline.draft import write_draft

    stated = {"encoding": encoding, "delimiter": delimiter, "sheet": sheet}
    draft = write_draft(log, DEFAULT_CONFIG, {key: value for key, value in stated.items() if value is not None})
    print(f"Drafted {DEFAULT_CONFIG}. Check the columns that it chose, and fill in what only you can say:")
    print("".join(f"  {key}\n" for key in draft.blanks), end="")
    print("".join(f"Note: {doubt}\n" for doubt in draft.doubts) + "Then: equita run")
