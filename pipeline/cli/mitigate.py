"""`equita mitigate`: compare the remedies, find proxies and check individual fairness."""

from equita.pipeline.cli.options import DEFAULT_CONFIG, Config
from equita.pipeline.progress import say


def mitigate(config: Config = DEFAULT_CONFIG) -> None:
    """Estimate the effect of each remedy, for the next report. It also checks proxies and individual fairness."""
    from equita.pipeline.runner.mitigate import mitigate as run_analyses
    from equita.pipeline.settings_file import load_settings

    for line in run_analyses(load_settings(config)):
        say(line)
    say("For the report, run: equita report")
