"""Make an incident new again, when its acceptance ends or there is more to tell of it."""

from collections.abc import Collection
from datetime import date

from equita.pipeline.store.db.store import Store
from equita.schemas.follow_up import Action, Renewal

# A run that fails to publish is not recorded, so the next one takes its number, and its new incidents with it.
THIS_RUN = "(SELECT coalesce(max(id), 0) + 1 FROM runs)"
STANDING = """FROM incident_actions
    WHERE withdraws IS NULL AND id NOT IN (SELECT withdraws FROM incident_actions WHERE withdraws IS NOT NULL)"""
# Each open incident's last acceptance, unless it has ended.
IN_FORCE = f"""FROM ({STANDING})
    WHERE action = '{Action.ACCEPT}' AND incident IN (SELECT id FROM incidents WHERE closed_on IS NULL)
    QUALIFY id = max(id) OVER (PARTITION BY incident) AND ended_by IS NULL"""


def renew(store: Store, incident: int, why: Renewal, began: date | None = None) -> None:
    """End its acceptance too, unless what is new `began` before that was decided. Call it inside a transaction."""
    store.execute(
        f"""UPDATE incident_actions SET ended_by = $why
            WHERE id IN (SELECT id FROM ({IN_FORCE}) WHERE incident = $id AND decided_on < $began)""",
        why=why,
        id=incident,
        began=began or date.max,
    )
    store.execute(
        f"""UPDATE incidents SET renewed_in_run = {THIS_RUN}, renewed_by = $why
            WHERE id = $id AND {THIS_RUN} > coalesce(renewed_in_run, opened_in_run, 0)
              AND id NOT IN (SELECT incident FROM ({IN_FORCE}))""",
        why=why,
        id=incident,
    )


def end_acceptances(store: Store, as_of: date, widened: Collection[int]) -> bool:
    """Reopen the incidents whose gap has widened or whose time is up, and return whether there were any."""
    ended = {
        incident: Renewal.WIDENED if incident in widened else Renewal.EXPIRED
        for incident, until in store.rows(f"SELECT incident, until FROM ({IN_FORCE})")
        if incident in widened or until < as_of
    }
    with store.transaction():
        for incident, why in ended.items():
            renew(store, incident, why)
    return bool(ended)


def mark_resolved(store: Store, resolved: Collection[int]) -> bool:
    """Keep which open incidents are resolved, renew those that no longer are, and return whether any changed."""
    known = store.rows("SELECT id, resolved IS true FROM incidents WHERE closed_on IS NULL AND merged_into IS NULL")
    changed = [(incident, was) for incident, was in known if was != (incident in resolved)]
    with store.transaction():
        for incident, was in changed:
            store.execute("UPDATE incidents SET resolved = $now WHERE id = $id", now=not was, id=incident)
            if was:
                renew(store, incident, Renewal.RELAPSED, began=date.min)
    return bool(changed)
