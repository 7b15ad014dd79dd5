"""`equita demo`: audit a simulated lender, and print where the report is."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from equita.pipeline.progress import say


def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to put it.")] = Path("equita-demo"),
) -> None:
    """Audit a simulated lender, from its log to the report. Its model has a feedback loop."""
    from equita.pipeline.runner.demo import run_demo

    config, paths = run_demo(folder)
    say(f"\nTo look further: cd {shlex.quote(str(config.parent))}, then")
    say("  equita incidents")
    say("  equita sql \"FROM criteria WHERE grain = 'all'\"")
    say("\nThe report, on simulated data:")
    for path in paths:
        print(path)
