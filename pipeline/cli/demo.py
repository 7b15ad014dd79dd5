"""`equita demo`: audit a simulated lender, and print where the report is."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from equita.pipeline.progress import say


def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to put it.")] = Path("equita-demo"),
) -> None:
    """Audit a simulated lender. Its feedback loop is found, remedied and followed up."""
    from equita.pipeline.runner.demo import run_demo

    config, first, later = run_demo(folder)
    say(f"\nTo look further: cd {shlex.quote(str(config.parent))}, then")
    say("  equita incidents")
    say("  equita sql \"FROM criteria WHERE grain = 'all'\"")
    for words, paths in (("The first report, on simulated data, finds the loop", first), ("The later one", later)):
        say(f"\n{words}:")
        print(*paths, sep="\n", flush=True)
