"""`equita erase`: remove cases or people from the store and the last run's summary, and publish the figures again."""

from collections.abc import Iterable

from equita.pipeline.in_source.needs_rows import refuse_without_rows
from equita.pipeline.progress import say, warn
from equita.pipeline.runner.drafts import remove_drafts_naming
from equita.pipeline.runner.figures import refresh
from equita.pipeline.runner.summary import remove_quoted_cells
from equita.pipeline.store.db.opening import open_existing_store
from equita.pipeline.store.privacy.erasure import erase_people, lift_erasures, other_spellings
from equita.schemas.errors import EquitaError, UsageError
from equita.schemas.settings import Settings
from equita.schemas.text import tidy

_IDS_NAMED = 10


def erase(settings: Settings, ids: Iterable[str], of_people: bool = False) -> None:
    """Erase by log.id or, with `of_people`, by log.person."""
    refuse_without_rows(settings, "so the store holds no row to erase", "Erase it in the source, and run again")
    people = _distinct(ids)
    with open_existing_store(settings) as store:
        remove_quoted_cells(settings)
        remove_drafts_naming(settings, people)
        if unknown := erase_people(store, settings, people, of_people):
            warn(
                f"The store held nothing on {_named(unknown)}. Check the spelling: in an id, case and leading zeros "
                "matter. A future case with such an id will be dropped. To undo that: equita erase --lift "
                + ("--person ID" if of_people else "ID")
            )
            if settings.log.id_columns[1:] and not of_people:
                warn(
                    f"An id here is a whole {settings.log.id_name}, with any day written as 2025-04-03: one of its "
                    "parts erases nothing. If a part names a person, set log.person to it, run, and erase --person."
                )
            if settings.log.person and not of_people:
                warn(f"Those were taken as ids of cases. To erase people by their {settings.log.person}, add --person.")
        if of_people and (alike := other_spellings(store, people)):
            warn(f"The store still holds {_named(alike)}. If that is the same person, spelt otherwise, erase it too.")
        say(
            f"Erased {len(people) - len(unknown):,} of {len(people):,} ids; later loads drop all of them. "
            "The log's own files and your backups are not touched."
        )
        try:
            refresh(store, settings)
        except EquitaError as error:
            raise type(error)(f"The erasure is done, but the figures still count these people: {error}") from None


def lift(settings: Settings, ids: Iterable[str], of_people: bool = False) -> None:
    """Let erased ids load again."""
    refuse_without_rows(settings, "so no erasure holds a row back", "Put the row back in the source, and run again")
    people = _distinct(ids)
    with open_existing_store(settings) as store:
        if others := lift_erasures(store, people, of_people):
            warn(f"No erasure blocks {_named(others)}. In an id, case and leading zeros matter.")
    say(
        f"Lifted {len(people) - len(others):,} of {len(people):,} erasures. "
        "From the next run on, those ids load from the files that have them."
    )


def _distinct(ids: Iterable[str]) -> list[str]:
    if not (people := sorted(set(map(tidy, ids)) - {""})):
        raise UsageError("Name the people to erase: equita erase ID..., or equita erase --from FILE.")
    return people


def _named(ids: list[str]) -> str:
    return ", ".join(ids[:_IDS_NAMED]) + (", …" if len(ids) > _IDS_NAMED else "")
