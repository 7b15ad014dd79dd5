"""`equita unload`: take a wrong file back out of the store, and publish the figures again."""

from equita.pipeline.in_source.needs_rows import refuse_without_rows
from equita.pipeline.progress import say
from equita.pipeline.runner.figures import refresh
from equita.pipeline.store.db.opening import open_existing_store
from equita.pipeline.store.load.unloading import choose_loads, has_loaded_versions, unload_loads
from equita.schemas.errors import EquitaError
from equita.schemas.settings import Settings


def unload(settings: Settings, file: str, load_id: int | None = None, all_versions: bool = False) -> None:
    refuse_without_rows(settings, "each count replaces the last", "Mend the source or the query, and run again")
    with open_existing_store(settings) as store:
        loads = choose_loads(store, settings, file, load_id, all_versions)
        unload_loads(store, settings, loads)
        last = loads[-1]
        if versions := sum(load.status != "unloaded" for load in loads):
            say(f"Unloaded {last.held_by}" + (f", in all its {versions:,} versions" if versions > 1 else ""))
        else:
            say(f"{last.held_by} was already unloaded")
        if has_loaded_versions(store, last):
            say(f"Its other versions stay loaded. To unload them too: equita unload {last.argument} --all-versions")
        say(
            "Runs skip these bytes under any name; a mended file loads as usual. "
            f"To load them after all: equita run --accept {last.argument}"
        )
        try:
            refresh(store, settings)
        except EquitaError as error:
            raise type(error)(f"The file is unloaded, but the figures still count it: {error}") from None
    say("The figures are published again. Final reports stay as they are; for a new draft: equita report")
