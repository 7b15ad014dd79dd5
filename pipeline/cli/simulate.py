"""`equita simulate`: list the scenarios, or write the log of one."""

from pathlib import Path
from typing import Annotated

import typer

from equita.pipeline.cli.tables import print_table
from equita.schemas.errors import UsageError


def simulate(
    scenario: Annotated[str | None, typer.Argument(metavar="[SCENARIO]", help="Without one, list them.")] = None,
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="A new or empty folder. Default: the scenario's name.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="The same seed gives the same log.")] = 0,
) -> None:
    """Write a simulated log whose truth is known. Its settings are ready to run."""
    import shlex

    from equita.pipeline.simulate.scenario_files import write_scenario
    from equita.pipeline.simulate.scenarios import SCENARIOS

    if scenario is None:
        print_table(["scenario", "truth", "what happens"], [(name, s.truth, s.about) for name, s in SCENARIOS.items()])
        return
    if scenario not in SCENARIOS:
        raise UsageError(f"{scenario!r} is not a scenario. Choose one of {', '.join(SCENARIOS)}.")
    folder = folder or Path(scenario)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} is in use, and nothing in it is overwritten. Name a new or empty folder.")
    settings, as_of = write_scenario(SCENARIOS[scenario], seed, folder)
    print(f"Wrote {folder}. To audit it: equita run -c {shlex.quote(str(settings))} --as-of {as_of}")
