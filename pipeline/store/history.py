"""The versions of a row that are not the current one, and what they tell about a file that repeats itself."""

import json

from equita.pipeline.read.roles import column_of_role
from equita.pipeline.store.loads import Load
from equita.pipeline.store.rows import value_columns
from equita.pipeline.store.store import Store
from equita.schemas.rows import attribute_column
from equita.schemas.settings import Settings
from equita.schemas.text import fold


def retire(store: Store, settings: Settings, load: Load, where: str) -> int:
    """Move to the history the rows, called `stored`, that this load outranks. Return how many they are."""
    outranked = f"FROM {load.kind} AS stored WHERE {where}"
    entry = f"""'{load.kind}', id, load_id, "row", {_version(settings, load)}, {load.id}"""
    store.execute(f"INSERT INTO history SELECT {entry} {outranked}")
    return int(store.value(f"DELETE {outranked}"))


def set_aside_echoes(store: Store, settings: Settings, load: Load) -> None:
    """A growing file that repeats its own row does not undo the correction that another file has made since.

    The history notes what the file last said of such a row, an echo or the corrected values, so that a change shows.
    """
    mine = f"kind = '{load.kind}' AND (load_id IN {load.earlier_versions} OR load_id = {load.id})"
    if not store.value(f"SELECT 1 FROM history WHERE {mine} LIMIT 1"):
        return
    version = _version(settings, load)
    store.execute(
        f"""CREATE OR REPLACE TEMP TABLE echoes AS
            SELECT stored.id, new_row, {version} AS version,
                CASE WHEN corrects THEN old_load ELSE {load.id} END AS outranked_by
            FROM {load.kind} AS stored JOIN met ON stored.load_id = {load.id} AND stored."row" = new_row
            JOIN (
                SELECT id, arg_max(version, load_id) AS last_said, max(load_id) = {load.id} AS was_echo
                FROM history WHERE {mine} GROUP BY id
            ) AS past ON past.id = stored.id
            WHERE old_load NOT IN {load.earlier_versions}
                AND (NOT corrects OR was_echo OR json_contains({version}, last_said));
            DELETE FROM history WHERE {mine} AND outranked_by <= load_id AND id IN (SELECT id FROM echoes);
            INSERT INTO history SELECT '{load.kind}', id, {load.id}, new_row, version, outranked_by FROM echoes;
            UPDATE met SET corrects = false WHERE new_row IN (SELECT new_row FROM echoes)"""
    )


def count_undone(store: Store, settings: Settings, load: Load) -> int:
    """How many of the corrections in `met` bring back a version that another file had corrected."""
    undone = store.value(
        f"""SELECT count(DISTINCT stored.id) FROM {load.kind} AS stored
            JOIN met ON corrects AND stored.load_id = {load.id} AND stored."row" = new_row
            JOIN history ON history.id = stored.id AND kind = '{load.kind}' AND outranked_by = old_load
            WHERE old_load NOT IN {load.earlier_versions} AND version = {_version(settings, load)}"""
    )
    return int(undone)


def forget_changed_columns(store: Store, settings: Settings) -> None:
    """Old versions whose files are gone cannot be read anew. They lose the values that now mean something else."""
    now = _meanings(settings)
    changed = {role: None for role, was in (store.fact("meanings") or {}).items() if set(was) - set(now.get(role, ()))}
    if changed:
        store.execute("UPDATE history SET version = json_merge_patch(version, $changed)", changed=json.dumps(changed))
    store.set_fact("meanings", now)


def _meanings(settings: Settings) -> dict[str, list[str]]:
    """For each stored column, what its values depend on."""
    meanings = {role: [fold(column)] for role, column in column_of_role(settings, "decisions").items()}
    for position, attribute in enumerate(settings.attributes.values()):
        meanings[attribute_column(position)].append(str(attribute.bands))
    for role, table in (("selected", settings.decision), ("outcome", settings.outcome)):
        if table and table.column:
            meanings[role] += map(str, table.answers.items())
    if settings.score and not settings.decision.column:
        meanings["selected"] = [*meanings["score"], f"{settings.decision.threshold} {settings.score.higher_means}"]
    return meanings


def _version(settings: Settings, load: Load) -> str:
    fields = ", ".join(f"{column} := stored.{column}" for column in value_columns(settings, load.kind))
    return f"to_json(struct_pack({fields}))::VARCHAR"
