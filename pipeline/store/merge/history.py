"""The table `history`: versions of rows that are not current, kept to tell a correction from a repeat, and to unload.

An entry with `outranked_by > load_id` was once current. The others are duplicates that differ from the current row:
stale ones (`<`), or (`=`) those that differ only in case or show that their file has caught up with a correction.
"""

import json

from equita.pipeline.read.column_mapping import answer_words, source_columns, thresholds
from equita.pipeline.store.db.row_tables import folded_sql, value_columns
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.ledger.loads import Load
from equita.pipeline.store.merge.duplicates import repeated_sql
from equita.schemas.rows import FileKind, attribute_fields
from equita.schemas.settings import Settings
from equita.schemas.spec import stage_column
from equita.schemas.text import fold


def move_to_history(store: Store, settings: Settings, kind: FileKind, where: str, outranked_by: int) -> int:
    """Move the rows that a load supersedes, and return their number. `where` calls their table `stored`."""
    superseded = f"FROM {kind} AS stored WHERE {where}"
    entry = f"""'{kind}', id, load_id, "row", {_version_sql(settings, kind)}, {outranked_by}, NULL"""
    store.execute(f"INSERT INTO history SELECT {entry} {superseded}")
    return int(store.value(f"DELETE {superseded}"))


def typed_history_sql(store: Store, kind: FileKind) -> str:
    """SQL for the entries with the columns of their row table, and `outranked_by` and `since`."""
    table = store.connection.table(kind)
    types = {name: str(dtype) for name, dtype in zip(table.columns, table.types, strict=True)}
    values = json.dumps({name: dtype for name, dtype in types.items() if name not in ("load_id", "row", "id")})
    return f"""SELECT load_id, "row", id, unnest(from_json(version, '{values}')), outranked_by, since
               FROM history WHERE kind = '{kind}'"""


def ignore_stale_repeats(store: Store, settings: Settings, load: Load) -> None:
    """Unmark as corrections, in `matches`, the rows that a file only repeats after another file has corrected them.

    A growing file would otherwise undo the correction on every run. Those rows, and the other duplicates that the
    history must know, go to it and are marked `noted`.
    """
    this_file = f"kind = '{load.kind}' AND (load_id IN {load.earlier_versions} OR load_id = {load.id})"
    foreign = f"old_load NOT IN {load.earlier_versions}"
    has_past = store.value(f"SELECT 1 FROM history WHERE {this_file} LIMIT 1")
    if not store.value(f"SELECT 1 FROM matches WHERE respelt OR {foreign} AND (corrects OR {bool(has_past)}) LIMIT 1"):
        return
    version = _version_sql(settings, load.kind)
    store.execute(
        f"""CREATE OR REPLACE TEMP TABLE repeats AS
            SELECT stored.id, new_row, {version} AS version, NULL::INTEGER AS since,
                CASE WHEN corrects THEN old_load ELSE {load.id} END AS outranked_by
            FROM {load.kind} AS stored JOIN matches ON stored.load_id = {load.id} AND stored."row" = new_row
            LEFT JOIN (
                SELECT id, arg_max(version, load_id) AS last_version,
                    bool_or(load_id = {load.id} AND outranked_by < load_id) AS was_stale
                FROM (SELECT id, load_id, version, outranked_by FROM history WHERE {this_file}
                    {_given_as_duplicates_sql(store, settings, load)}) GROUP BY id
            ) AS past ON past.id = stored.id
            WHERE respelt OR {foreign} AND past.id IS NOT NULL AND (NOT corrects OR was_stale
                OR json_contains({folded_sql(version)}, {folded_sql("last_version")}))"""
    )
    # An entry that the file's last version gave too is carried on, so that the history does not grow every night.
    carried = f"""history.kind = '{load.kind}' AND history.id = repeats.id AND history.version = repeats.version
                  AND history.outranked_by <= load_id AND load_id = (SELECT max(id) FROM {load.earlier_versions})
                  AND (history.outranked_by = load_id) = (repeats.outranked_by = {load.id})"""
    store.execute(
        f"""UPDATE repeats SET since = coalesce(history.since, load_id) FROM history WHERE {carried};
            DELETE FROM history USING repeats WHERE {carried};
            INSERT INTO history SELECT '{load.kind}', id, {load.id}, new_row, version, outranked_by, since FROM repeats;
            UPDATE matches SET corrects = false, noted = true WHERE new_row IN (SELECT new_row FROM repeats)"""
    )


def _given_as_duplicates_sql(store: Store, settings: Settings, load: Load) -> str:
    """A UNION with what the file's earlier versions gave as duplicates, for the ids that it may now correct."""
    if load.series == load.id:
        return ""
    differing = f"FROM matches WHERE corrects AND old_load NOT IN {load.earlier_versions}"
    if not store.value(
        f"""CREATE OR REPLACE TEMP TABLE contested AS
            SELECT id, load_id, "row", {_version_sql(settings, load.kind)} AS version, NULL::INTEGER AS outranked_by
            FROM {load.kind} AS stored SEMI JOIN ({differing}) ON old_load = load_id AND old_row = "row" """
    ):
        return ""
    versions = f"""FROM contested UNION ALL SELECT id, load_id, "row", version, outranked_by FROM history
                   WHERE kind = '{load.kind}' AND outranked_by > load_id AND id IN (SELECT id FROM contested)"""
    repeated = repeated_sql(versions, f"FROM duplicates WHERE load_id IN {load.earlier_versions}")
    return f"UNION ALL SELECT id, repeated_by, version, repeated_by FROM ({repeated})"


def count_undone(store: Store, settings: Settings, load: Load) -> int:
    """How many of the corrections in `matches` bring back a version that another file had corrected."""
    undone = store.value(
        f"""SELECT count(DISTINCT stored.id) FROM {load.kind} AS stored
            JOIN matches ON corrects AND stored.load_id = {load.id} AND stored."row" = new_row
            JOIN history ON history.id = stored.id AND kind = '{load.kind}' AND outranked_by = old_load
            WHERE old_load NOT IN {load.earlier_versions}
                AND {folded_sql("version")} = {folded_sql(_version_sql(settings, load.kind))}"""
    )
    return int(undone)


def forget_changed_columns(store: Store, settings: Settings) -> None:
    """Drop from old versions the columns that are now read differently: their files may be gone."""
    now = _column_dependencies(settings)
    changed = {role: None for role, was in (store.fact("meanings") or {}).items() if set(was) - set(now.get(role, ()))}
    for of_registry in (False, True):  # each kind also loses the attributes that the other now gives
        moved = dict.fromkeys(attribute_fields(settings, "decisions" if of_registry else "people"))
        if dropped := changed | moved:
            update = "UPDATE history SET version = json_merge_patch(version, $dropped) WHERE (kind = 'people') = $which"
            store.execute(update, dropped=json.dumps(dropped), which=of_registry)
    store.set_fact("meanings", now)


def _column_dependencies(settings: Settings) -> dict[str, list[str]]:
    """For each stored column, the settings that its values depend on. It is stored as the fact `meanings`."""
    columns = source_columns(settings, "people") | source_columns(settings, "decisions")
    meanings = {role: [fold(column)] for role, column in columns.items()}
    for role, name in (attribute_fields(settings, "decisions") | attribute_fields(settings, "people")).items():
        attribute = settings.attributes[name]
        meanings[role] += [] if role.startswith("birth") else [str(attribute.bands)]
        meanings[role] += [f"merge {attribute.merge}"] if attribute.merge else []
        meanings[role] += [f"missing {code}" for code in attribute.missing]
        meanings[role] += [f"derive {attribute.derive} {attribute.time_format}"] if attribute.derive else []
    for role, words in answer_words(settings).items():
        meanings[role] += map(str, words.items())
    for role, threshold in thresholds(settings).items():
        meanings[role] = [*meanings["score"], f"{threshold} {settings.score and settings.score.higher_means}"]
    if settings.recommendation and settings.recommendation.referred:
        meanings["referred"] = [*meanings["recommended"], *settings.recommendation.referred]
    if settings.stages:  # each of them, and the decision, is settled from all
        steps = [*map(stage_column, range(len(settings.stages))), "selected"]
        of_all = [f"{role} {meaning}" for role in steps for meaning in meanings[role]]
        meanings |= {role: list(of_all) for role in steps}
    return meanings


def _version_sql(settings: Settings, kind: FileKind) -> str:
    fields = ", ".join(f"{column} := stored.{column}" for column in value_columns(settings, kind))
    return f"to_json(struct_pack({fields}))::VARCHAR"
