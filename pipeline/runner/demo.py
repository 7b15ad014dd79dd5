"""`equita demo`: a simulated lender's loop is found, its board decides, and a later report says what came of it."""

import shutil
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from equita.pipeline.progress import say, task
from equita.pipeline.runner.job import run_job
from equita.pipeline.runner.mitigate import mitigate
from equita.pipeline.runner.reporting import write_report
from equita.pipeline.settings_file import load_settings
from equita.pipeline.simulate import write_demo
from equita.pipeline.simulate.demo import REMEDY_APPLIED
from equita.pipeline.store import open_store
from equita.pipeline.store.register.actions import Decided, accept, remedy
from equita.reports.pdf import why_no_pdf
from equita.schemas.alerts import Kind
from equita.schemas.errors import UsageError
from equita.schemas.settings import Settings
from equita.schemas.views.causes import INCIDENTS, Incident

_MARK = ".equita-demo"  # left in a folder that the demo may overwrite
_FIRST_REPORT, _MEETING, _ACCEPTED_UNTIL = date(2025, 3, 31), date(2025, 4, 15), date(2026, 6, 30)
_REMEDY = "Togliere il CAP dal modello e sospendere il riaddestramento"
_ACCEPTANCE = "Il rischio in più resta alla banca, e non toglie credito ai giovani"


def run_demo(folder: Path) -> tuple[Path, list[Path], list[Path]]:
    """Return the settings file, and the files of the first report and of the later one."""
    taken = [name for name in ("equita.toml", "domande.csv", "out") if (folder / name).exists()]
    if folder.is_file() or (taken and not (folder / _MARK).exists()):
        raise UsageError(f"{folder} holds files that the demo would overwrite. Name a new folder: equita demo DIR")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARK).touch()
    shutil.rmtree(folder / "out", ignore_errors=True)  # the story starts again
    say("1. The log: a simulated lender, whose model is retrained on the results of its own decisions")
    with task("Simulating three years of loan applications"):
        config, as_of = write_demo(folder, _FIRST_REPORT)
    settings = load_settings(config)
    say("\n2. equita run: load the log, measure each group, and look for drift and feedback loops")
    _, tables = run_job(settings, as_of, report=False)
    say("\n3. equita mitigate: estimate what each remedy would change; the results go into the report")
    mitigate(settings)
    say("\n4. equita report --final: write the report that the board signs")
    first = write_report(settings, period=None, final=not why_no_pdf())
    say("\n5. equita incidents remedy, and accept: record what the board decides")
    _decide(settings, INCIDENTS.rows(tables))
    say("\n6. equita run, nine months later: say what came of it")
    summary, _ = run_job(settings, write_demo(folder)[1])
    return config, first, list(map(Path, summary.report))


def _decide(settings: Settings, incidents: Sequence[Incident]) -> None:
    """Straight in the store, since the run that follows publishes it."""
    with open_store(settings) as store:
        for incident in incidents:
            is_loop = incident.kind == Kind.FEEDBACK_LOOP
            decided = Decided(incident.id, _REMEDY if is_loop else _ACCEPTANCE, "Consiglio", _MEETING, settings.today())
            if is_loop:
                remedy(store, decided, REMEDY_APPLIED)
            else:
                accept(store, decided, _ACCEPTED_UNTIL)
            what = f"no postcode from {REMEDY_APPLIED}" if is_loop else f"accepted until {_ACCEPTED_UNTIL}"
            say(f"  Incident {incident.id}, {incident.group_name}: {what}")
