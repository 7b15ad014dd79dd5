"""Erase cases by `log.id` or people by `log.person`, lift an erasure, and guard the settings that erasures rely on."""

import secrets
from collections.abc import Sequence

import polars as pl

from equita.pipeline.read.cells import PADDING
from equita.pipeline.store.checks.misspelt_keys import bare_key_sql
from equita.pipeline.store.db.scrubbing import request_scrub, scrub_if_requested
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.db.versions import with_past
from equita.pipeline.store.privacy.erased_rows import (
    CASE_KINDS,
    delete_rows,
    erase_their_cases,
    ids_name_people,
    salted_sql,
)
from equita.pipeline.store.privacy.stray_ids import blank_stray_ids
from equita.schemas.errors import UsageError
from equita.schemas.quarantine import QuarantineReason
from equita.schemas.settings import Settings
from equita.schemas.text import fold

_LISTED = "FROM erasing"
_START_AGAIN = "remove the rows from the log's files and start a new system.workspace, deleting this one."


def erase_people(store: Store, settings: Settings, ids: Sequence[str], of_people: bool = False) -> list[str]:
    """Remove every byte that the workspace holds about these cases or people, and return the ids it did not know."""
    _check_can_tell(store, of_people)
    with store.transaction():
        _list_ids(store, ids)
        store.set_fact("salt", salt := store.fact("salt") or secrets.token_hex(32))
        known = set(blank_stray_ids(store))
        for table in _hash_tables(store, of_people):
            store.execute(f"INSERT INTO {table} SELECT {salted_sql(salt, 'id')} {_LISTED} EXCEPT FROM {table}")
            known |= delete_rows(store, CASE_KINDS, "id", _LISTED) if table == "erasures" else _delete_people(store)
        for table in with_past("quarantine"):  # in a row whose cells are shifted, the id may be in any column
            store.execute(
                f"""UPDATE {table} SET value = NULL, attributes = [] {_LISTED} WHERE attributes IS NOT NULL
                    AND (trim(value, $padding) = erasing.id OR list_contains(attributes, erasing.id))""",
                padding=PADDING,
            )
        request_scrub(store)
    scrub_if_requested(store, settings)
    return [given for given in ids if given not in known]


def _check_can_tell(store: Store, of_people: bool) -> None:
    if of_people and not store.fact("person_column"):
        raise UsageError(
            f"The store does not say whom each case is about. Set log.person and run first; or {_START_AGAIN}"
        )
    if not of_people and not store.fact("id_column"):
        if column := store.fact("person_column"):
            raise UsageError(f"The store holds no ids of cases. To erase people by their {column}, add --person.")
        raise UsageError(
            "The store holds no ids, so it cannot tell whose rows are whose. Set log.id or log.person and run before "
            f"erasing; or {_START_AGAIN}"
        )


def _hash_tables(store: Store, of_people: bool) -> list[str]:
    if ids_name_people(store):
        return ["erased_people", "erasures"]
    return ["erased_people" if of_people else "erasures"]


def _delete_people(store: Store) -> set[str]:
    """Delete the listed people's rows in the registry, their cases and those cases' outcomes. Return who had any."""
    found = delete_rows(store, ["people"], "id", _LISTED)
    if salt := store.fact("expiry_salt"):
        store.execute(f"DELETE FROM expired_corrections WHERE salted_id IN (SELECT {salted_sql(salt, 'id')} {_LISTED})")
    if store.fact("id_column"):
        rows = (f"SELECT id, person FROM {table}" for table in with_past("decisions", "quarantine"))
        cases = store.frame(f"FROM ({' UNION ALL '.join(rows)}) WHERE person IN ({_LISTED})")
        found.update(cases["person"])
        erase_their_cases(store, cases)
    return found | delete_rows(store, ["decisions"], "person", _LISTED)


def other_spellings(store: Store, people: Sequence[str]) -> list[str]:
    """The stored people whose keys differ from these only as two exports' may."""
    query = f"""SELECT id FROM (SELECT id FROM people UNION SELECT person FROM decisions)
                WHERE {bare_key_sql("id")} IN (SELECT {bare_key_sql("unnest($people)")}) ORDER BY id"""
    return [key for (key,) in store.rows(query, people=list(people))]


def lift_erasures(store: Store, ids: Sequence[str], of_people: bool = False) -> list[str]:
    """Let these ids load again, and return those that were not erased. The next run reads the files anew for them."""
    if not (salt := store.fact("salt")):
        return list(ids)
    hashed, lifted = salted_sql(salt, "id"), set[str]()
    with store.transaction():
        _list_ids(store, ids)
        for table in _hash_tables(store, of_people):
            lifted.update(given for (given,) in store.rows(f"{_LISTED} WHERE {hashed} IN (FROM {table})"))
            store.execute(f"DELETE FROM {table} WHERE salted_sha256 IN (SELECT {hashed} {_LISTED})")
        store.execute("DELETE FROM erased_cases WHERE person_sha256 NOT IN (FROM erased_people)")
        dropped = (
            "SELECT 1 FROM removals WHERE cause = 'erased' UNION ALL SELECT 1 FROM quarantine WHERE reason = $reason"
        )
        if lifted and store.value(f"{dropped} LIMIT 1", reason=QuarantineReason.ERASED.value):
            store.set_fact("erasure_lifted", True)
        if not store.value("FROM erasures UNION ALL FROM erased_people LIMIT 1"):
            store.set_fact("salt", None)
    return [given for given in ids if given not in lifted]


def _list_ids(store: Store, ids: Sequence[str]) -> None:
    store.execute("CREATE OR REPLACE TEMP TABLE erasing (id VARCHAR)")
    store.relation(pl.DataFrame({"id": ids})).insert_into("erasing")


def check_erased_columns_unchanged(store: Store, settings: Settings) -> None:
    """Refuse another log.id or log.person once people were erased by it, since their hashes would no longer match."""
    guarded = [("id", settings.log.id_name, "erasures"), ("person", settings.log.person, "erased_people")]
    if settings.outcome and settings.outcome.has_source:
        guarded.append(("id", settings.log.id_name, "erased_cases"))
    for key, now, table in guarded if store.fact("salt") else ():
        column = store.fact(f"{key}_column") or ""
        if fold(now or "") != fold(column) and store.value(f"SELECT 1 FROM {table} LIMIT 1"):
            raise UsageError(
                f"People were erased by their {column}, and with another log.{key} their rows would come back. "
                f'Set log.{key} = "{column}" again, or remove them from the files and start a new system.workspace.'
            )
