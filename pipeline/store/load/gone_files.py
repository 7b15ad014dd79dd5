"""What reading the files anew must keep of those that are gone: their rows to find again, and what they had said."""

from equita.pipeline.read.column_mapping import answer_words, source_columns, thresholds
from equita.pipeline.store.db.row_tables import KINDS, folded_sql, has_same_ids, key_sql, stored_columns
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.db.versions import past_sql, versions_sql
from equita.pipeline.store.ledger.loads import GONE, Load
from equita.pipeline.store.merge.endings import Endings
from equita.pipeline.store.merge.repeats import given_sql
from equita.pipeline.store.merge.scopes import is_keyed, is_snapshot
from equita.schemas.rows import FileKind, attribute_fields, id_columns, row_columns, row_sources
from equita.schemas.settings import Settings
from equita.schemas.spec import stage_column
from equita.schemas.text import fold


class GoneFiles:
    """Made from the rows as they were read before. Their current ones are listed in the temporary table `missing`."""

    def __init__(self, store: Store, settings: Settings, unloaded: str) -> None:
        self._store, self._settings = store, settings
        self._keys: dict[FileKind, str] = {}
        self._endings: dict[FileKind, Endings] = {}
        store.execute(
            """CREATE OR REPLACE TEMP TABLE missing (kind VARCHAR, load_id INT, key VARCHAR, day DATE);
               CREATE OR REPLACE TEMP TABLE outdated (kind VARCHAR, series INT, key VARCHAR);
               CREATE OR REPLACE TEMP TABLE invalid AS SELECT kind, id FROM quarantine WHERE id IS NOT NULL"""
        )
        for kind in row_sources(settings):
            if store.value(f"SELECT 1 FROM loads WHERE kind = '{kind}' AND id IN {GONE} LIMIT 1"):
                self._note(kind, unloaded)

    def _note(self, kind: FileKind, unloaded: str) -> None:
        store, settings, held = self._store, self._settings, stored_columns(self._store, kind)
        same_ids = "id" in held and has_same_ids(store, settings, kind)
        key = self._keys[kind] = key_sql(store, kind) if "outcome_on" in row_columns(settings, kind) else "id"
        # The ids of another column match nothing. Dates can tell instead; '' marks a row that only its file can give.
        day = "decided_on" if "decided_on" in held else "NULL"
        names = key if same_ids else "''" if "id" in held and day == "NULL" else "NULL"
        # A person with no case, whom the registry has since dropped, is no loss.
        needed = "id IN (SELECT person FROM decisions)" if kind == "people" and store.fact("key_column") else "true"
        store.execute(
            f"""INSERT INTO forgotten SELECT load_id, to_load, count(*) FROM {past_sql(kind)}
                    WHERE load_id IN {GONE} AND load_id < to_load GROUP BY ALL;
                INSERT INTO missing SELECT '{kind}', load_id, {names}, {day} FROM {kind}
                    WHERE load_id IN {GONE} AND {needed};
                INSERT INTO missing SELECT '{kind}', load_id, '', NULL
                    FROM forgotten JOIN loads ON id = load_id, unnest(range(greatest("rows", 1)))
                    WHERE kind = '{kind}' AND to_load IN {unloaded} AND load_id IN {GONE}"""
        )
        if same_ids and is_keyed(settings, kind):
            self._endings[kind] = Endings(store, kind, key, f"to_load NOT IN {unloaded}")
            self._note_what_was_said(kind, key, held)

    def _note_what_was_said(self, kind: FileKind, key: str, columns: list[str]) -> None:
        """List in `said_<kind>` what gone files gave for the rows with a past, so that a repeat stays a repeat.

        `outdated` gets the files whose last word on such a row has been corrected: they cannot stand in for it.
        """
        values = ", ".join(folded_sql(f"{name}::VARCHAR") for name in columns[2:])
        contested = f"(FROM {versions_sql(kind)} WHERE id IN (SELECT id FROM past_{kind}))"
        # A file that repeats its own current rows says nothing by that.
        ranges = """(SELECT repeats.* FROM repeats JOIN loads AS own ON own.id = load_id
                     JOIN loads AS other ON other.id = of_load
                     WHERE of_load < load_id AND (of_past OR own.series <> other.series))"""
        self._store.execute(
            f"""CREATE OR REPLACE TEMP TABLE said_{kind} AS
                    SELECT *, lead(first) OVER words IS NULL AS is_last,
                        is_at_hand OR lead(is_at_hand AND to_load = load_id) OVER words IS TRUE AS is_repeated
                    FROM (
                        SELECT given.* EXCLUDE (given_by), series, min(given_by) AS first,
                            bool_or(status = 'loaded') AS is_at_hand
                        FROM {given_sql(contested, "(SELECT id FROM loads)", ranges)} AS given
                        JOIN loads ON loads.id = given_by WHERE status <> 'unloaded' GROUP BY ALL
                    ) WINDOW words AS (PARTITION BY series, {key} ORDER BY first);
                INSERT INTO outdated SELECT '{kind}', series, {key} FROM said_{kind} WHERE is_last
                    AND hash({values}) NOT IN (SELECT hash({values}) FROM {contested} WHERE to_load IS NULL);
                DELETE FROM said_{kind} WHERE first NOT IN {GONE} OR NOT (is_last OR is_repeated)
                    OR to_load IS NULL AND load_id IN {GONE}"""
        )

    def carry_over(self) -> None:
        """Put what was said in the new tables, as versions that never counted, without the columns that changed."""
        store, now = self._store, _column_dependencies(self._settings)
        unread = set(store.fact("unread_columns") or ()) if self._endings else set()
        changed = {role for role, was in (store.fact("meanings") or {}).items() if set(was) - set(now.get(role, ()))}
        for kind in self._endings:
            columns = stored_columns(store, kind)[3:]
            kept = [name for name in columns if name in store.connection.table(f"said_{kind}").columns]
            kept = [name for name in kept if name not in changed]
            unread |= set(columns) - set(kept)
            store.execute(
                f"""INSERT INTO past_{kind} BY NAME SELECT first AS load_id, first AS to_load,
                    -row_number() OVER () AS "row", {", ".join(["id", *kept])} FROM said_{kind}"""
            )
        store.set_fact("meanings", now)
        store.set_fact("unread_columns", sorted(unread))

    def before_merge(self, load: Load) -> None:
        self.find_again(load)
        if load.kind in self._endings:
            self._endings[load.kind].apply(load)

    def finish(self) -> None:
        for endings in self._endings.values():
            endings.apply()

    def find_again(self, load: Load) -> None:
        """Delete from `missing` the rows that this load delivers again: by key, else as a new version of their file."""
        kind, own = load.kind, f"load_id IN {load.earlier_versions}"
        if not self.count_missing(kind):
            return
        if is_snapshot(self._settings, kind):
            self.stand_in(load, "true")
            return
        if id_columns(self._settings, kind):  # not by a row that was bad already, nor by one that is outdated
            good = f"SELECT {self._keys[kind]} FROM {kind} WHERE load_id = {load.id}"
            bad = f"SELECT id FROM (SELECT kind, id FROM quarantine WHERE load_id = {load.id} EXCEPT FROM invalid)"
            outdated = f"SELECT key FROM outdated WHERE kind = $kind AND series = {load.series}"
            self.stand_in(load, f"key IN ({good} UNION ALL ({bad})) AND ({own} OR key NOT IN ({outdated}))")
        by_date = f"key IS NULL AND {own} AND (day IS NULL OR day BETWEEN $first AND $last)"
        self.stand_in(load, by_date, first=load.first_day, last=load.last_day)

    def stand_in(self, load: Load, where: str, **parameters: object) -> None:
        """Let the load stand in for missing rows, and record that, since they cannot come back if it is unloaded."""
        rows = f"FROM missing WHERE kind = $kind AND load_id < {load.id} AND {where}"
        parameters["kind"] = load.kind
        if self._store.value(f"INSERT INTO forgotten SELECT DISTINCT load_id, {load.id}, 0 {rows}", **parameters):
            self._store.execute(f"DELETE {rows}", **parameters)

    def count_missing(self, *kinds: FileKind) -> int:
        query = "SELECT count(*) FROM missing WHERE list_contains($kinds, kind)"
        return int(self._store.value(query, kinds=list(kinds or KINDS)))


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
