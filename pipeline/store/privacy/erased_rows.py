"""Delete the rows of erased cases and people, and keep them out of later loads by salted hashes of their ids."""

from collections.abc import Sequence

import polars as pl

from equita.pipeline.database import literal
from equita.pipeline.read.cells import PADDING
from equita.pipeline.store.db.row_tables import record_removal
from equita.pipeline.store.db.scrubbing import request_scrub
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.privacy.stray_ids import label_columns, possible_ids
from equita.schemas.quarantine import QuarantineReason
from equita.schemas.rows import FileKind
from equita.schemas.text import fold

CASE_KINDS: tuple[FileKind, ...] = ("decisions", "outcomes")  # those whose `id` is a case's


def salted_sql(salt: str, column: str) -> str:
    return f"sha256({literal(salt)} || {column})"


def ids_name_people(store: Store) -> bool:
    """Whether one column is both log.id and log.person, so that erasing a value means both."""
    return fold(store.fact("id_column") or "") == fold(store.fact("person_column") or "")


def delete_rows(store: Store, kinds: Sequence[FileKind], column: str, ids: str) -> set[str]:
    """Delete all that is kept of the rows whose `column`, id or person, is in the query `ids`. Return those found."""
    listed, of_kinds = f"{column} IN ({ids})", f"kind IN ({', '.join(map(literal, kinds))})"
    found: set[str] = set()

    def touched(statement: str) -> int:
        rows = store.rows(f"{statement} RETURNING {column}")
        found.update(row[0] for row in rows)
        return len(rows)

    for kind in kinds:
        record_removal(store, kind, "erased", touched(f"DELETE FROM {kind} WHERE {listed}"))
        touched(f"DELETE FROM past_{kind} WHERE {listed}")
    touched(f"DELETE FROM past_quarantine WHERE {of_kinds} AND {listed}")
    found.update(row[0] for row in store.rows(f"SELECT {column} FROM quarantine WHERE {of_kinds} AND {listed}"))
    store.execute(
        f"""UPDATE quarantine SET id = NULL, person = NULL, decided_on = NULL, n = NULL, "column" = NULL, value = NULL,
            attributes = NULL, since = NULL, reason = '{QuarantineReason.ERASED}' WHERE {of_kinds} AND {listed}"""
    )
    if found:
        request_scrub(store)
    return found


def erase_their_cases(store: Store, cases: pl.DataFrame) -> None:
    """Erase by `id` the cases of erased people (`person`), but not one that now stands as somebody else's."""
    salt = store.fact("salt")
    store.execute("CREATE OR REPLACE TEMP TABLE their_cases (id VARCHAR, person VARCHAR)")
    store.relation(cases.select("id", "person").drop_nulls().unique()).insert_into("their_cases")
    store.execute(
        f"""DELETE FROM their_cases WHERE id IN (
                SELECT id FROM (FROM decisions WHERE id IN (SELECT id FROM their_cases))
                WHERE {salted_sql(salt, "person")} NOT IN (FROM erased_people));
            INSERT INTO erased_cases SELECT {salted_sql(salt, "id")}, {salted_sql(salt, "person")} FROM their_cases
                EXCEPT FROM erased_cases"""
    )
    delete_rows(store, CASE_KINDS, "id", "SELECT id FROM their_cases")


def erased_among(store: Store, kind: FileKind, rows: pl.DataFrame) -> list[int]:
    """The numbers of the arriving rows that are erased. A new case of an erased person is erased by its id too."""
    if not (salt := store.fact("salt")) or rows.is_empty():
        return []
    absent = (pl.lit(None, pl.String).alias(name) for name in ("id", "person") if name not in rows)
    named = rows.with_columns(absent).select("row", "id", "person")
    if kind == "people":
        named = named.with_columns(person="id", id="id" if ids_name_people(store) else pl.lit(None, pl.String))
    tests = {
        "is_case": ("id", "erasures"),
        "is_person": ("person", "erased_people"),
        "was_theirs": ("id", "erased_cases"),
    }
    flags = (f"{_is_listed_sql(store, salt, *test)} AS {flag}" for flag, test in tests.items())
    hits: pl.DataFrame = store.relation(named).project(f"*, {', '.join(flags)}").filter(" OR ".join(tests)).pl()
    is_erased = pl.col("is_case") | pl.col("is_person") | pl.col("person").is_null() | ("reason" in rows)
    if (new := hits.filter("is_person", ~pl.col("was_theirs"), pl.col("id").is_not_null())).height:
        erase_their_cases(store, new)
    if reassigned := hits.filter(~is_erased)["id"].to_list():  # a valid row gives the id to somebody else
        hashes = f"SELECT {salted_sql(salt, 'unnest($ids)')}"
        store.execute(f"DELETE FROM erased_cases WHERE salted_sha256 IN ({hashes})", ids=reassigned)
    return hits.filter(is_erased)["row"].to_list()


def _is_listed_sql(store: Store, salt: str, column: str, table: str) -> str:
    if not store.value(f"SELECT 1 FROM {table} LIMIT 1"):  # it spares hashing every row
        return "false"
    return f"({salted_sql(salt, column)} IN (SELECT salted_sha256 FROM {table})) IS TRUE"


def without_erased_cells(store: Store, rejected: pl.DataFrame) -> pl.DataFrame:
    """The rejected rows with every erased id blanked: where cells are shifted, one may sit in any column."""
    if rejected.is_empty() or not store.fact("salt"):
        return rejected
    cells = pl.col("value", "^attribute_.*$")
    return _blanked(store, rejected, cells, pl.concat(rejected.select(cells).get_columns()).drop_nulls().unique())


def without_erased_labels(store: Store, accepted: pl.DataFrame) -> pl.DataFrame:
    """The accepted rows with every erased id blanked that a swapped cell has made a group."""
    if not (labels := label_columns(accepted.columns)) or not store.fact("salt"):
        return accepted
    return _blanked(store, accepted, pl.col(labels), possible_ids(accepted))


def _blanked(store: Store, rows: pl.DataFrame, cells: pl.Expr, texts: pl.Series) -> pl.DataFrame:
    listed = (_is_listed_sql(store, store.fact("salt"), "id", table) for table in ("erasures", "erased_people"))
    erased = store.relation(texts.str.strip_chars(PADDING).to_frame("id")).filter(" OR ".join(listed)).pl()["id"]
    return rows.with_columns(pl.when(~cells.str.strip_chars(PADDING).is_in(erased.implode())).then(cells))
