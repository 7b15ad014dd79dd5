"""`equita demo`: write a simulated lender's log and settings into a folder, and run every job on them."""

from pathlib import Path

from equita.pipeline.progress import say, task
from equita.pipeline.runner.job import run_job
from equita.pipeline.runner.mitigate import mitigate
from equita.pipeline.runner.reporting import write_report
from equita.pipeline.settings_file import load_settings
from equita.pipeline.simulate import write_demo
from equita.schemas.errors import UsageError

_MARK = ".equita-demo"  # left in a folder that the demo may overwrite


def run_demo(folder: Path) -> tuple[Path, list[Path]]:
    """Return the settings file and the report's files."""
    taken = [name for name in ("equita.toml", "domande.csv", "out") if (folder / name).exists()]
    if folder.is_file() or (taken and not (folder / _MARK).exists()):
        raise UsageError(f"{folder} holds files that the demo would overwrite. Name a new folder: equita demo DIR")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARK).touch()
    say("1. The log: a simulated lender, whose model is retrained on the results of its own decisions")
    with task("Simulating three years of loan applications"):
        config, as_of = write_demo(folder)
    settings = load_settings(config)
    say("\n2. equita run: load the log, measure each group, and look for drift and feedback loops")
    run_job(settings, as_of, report=False)
    say("\n3. equita mitigate: estimate what each remedy would change; the results go into the report")
    mitigate(settings)
    say("\n4. equita report: write the report for the board")
    return config, write_report(settings, period=None)
