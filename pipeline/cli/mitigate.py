"""`equita mitigate`."""

from equita.pipeline.cli.options import DEFAULT_CONFIG, Config
from equita.pipeline.progress import say


def mitigate(config: Config = DEFAULT_CONFIG) -> None:
    """Work out what each remedy would buy and cost, find proxies, and check that like cases are treated alike."""
    from equita.pipeline import remedies
    from equita.pipeline.settings_file import load_settings

    remedies.mitigate(load_settings(config))
    say("For the report, run: equita report")
