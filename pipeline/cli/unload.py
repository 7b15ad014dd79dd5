"""`equita unload`: undo the load of a file."""

from typing import Annotated

import typer

from equita.pipeline.cli.options import DEFAULT_CONFIG, Config


def unload(
    file: Annotated[str, typer.Argument(metavar="FILE", help="As the view loads names it. It need not exist.")],
    load: Annotated[
        int | None, typer.Option("--load", metavar="ID", help="Only this version: its id in the view loads.")
    ] = None,
    all_versions: Annotated[
        bool, typer.Option("--all-versions", help="Every version, even with rows that the file no longer has.")
    ] = False,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Take back a file that was loaded by mistake. The figures are published again, as if it had never come."""
    from equita.pipeline.runner.unload import unload as unload_file
    from equita.pipeline.settings_file import load_settings

    if load is not None and all_versions:
        raise typer.BadParameter("give either --load or --all-versions")
    unload_file(load_settings(config), file, load, all_versions)
