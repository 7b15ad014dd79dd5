"""Refuse the settings and commands that need rows, where only counts arrive, and say what to do instead."""

from equita.schemas.errors import UsageError
from equita.schemas.settings import Settings


def check_settings(settings: Settings) -> None:
    log, outcome, people = settings.log, settings.outcome, settings.people
    coded = [name for name, stated in settings.attributes.items() if stated.derive not in (None, "age")]
    for is_set, need, remedy in (
        (people, "[people] is joined row by row", "Join the registry in log.query, and remove [people] and log.person"),
        (
            log.person,
            "log.person needs each person's rows",
            "Remove it: the intervals then take every case for another person, and are too narrow if many come back",
        ),
        (
            log.cursor or (outcome and outcome.cursor),
            "a cursor fetches the rows that changed",
            "Remove it: each run counts the whole log",
        ),
        (
            outcome and outcome.files,
            "outcome.files are joined row by row",
            "Put the outcomes in the source, and set outcome.query",
        ),
        (
            settings.system.retention_days,
            "system.retention_days removes stored rows",
            "Remove it: the figures cover what the source holds",
        ),
        (
            coded,
            f"attributes.{coded and coded[0]}.derive reads each codice fiscale",
            "Work the group out in log.query, and remove derive",
        ),
        (
            settings.challenger_sources,
            "score.challengers are compared case by case",
            "Remove them, and compare them on a sample, in another workspace",
        ),
        (
            settings.decision.count and settings.score,
            "decision.count shares a row's score between its yeses and its noes",
            "Select the yeses and the noes as rows of their own, with UNION ALL, and set decision.column",
        ),
    ):
        if is_set:
            refuse_without_rows(settings, need, remedy)


def refuse_without_rows(settings: Settings, need: str, remedy: str) -> None:
    """Raise `UsageError` if the log is counted in its source. `need` says what takes rows."""
    if settings.spark:
        setting, other = "[spark]", "export the log or a sample to log.files, with a system.workspace of its own"
    else:
        setting, other = "database.count_in_source", "remove database.count_in_source"
    if settings.counts_in_source:
        raise UsageError(f"With {setting} only counts arrive, and {need}. {remedy}. Or, to have rows, {other}.")
